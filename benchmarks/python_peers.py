"""The peers in Python. Each gives its time and its answer, or raises Absent."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.timing import Timed, need, timed


def lifelines_weibull(columns):
    need("lifelines")
    from lifelines import WeibullAFTFitter

    frame = pd.DataFrame(columns)
    return timed(lambda: WeibullAFTFitter().fit(frame, "y", "event" if "event" in columns else None).log_likelihood_)


def glum_slopes(columns, formula=None, family="gamma"):
    """From a formula and with standard errors, as skewfit works; or with no formula, arrays in and no errors out."""
    need("glum")
    from glum import GeneralizedLinearRegressor

    frame = pd.DataFrame(columns)
    x = None if formula else np.asfortranarray(frame.drop(columns="y"))

    def work():
        own = GeneralizedLinearRegressor(family=family, alpha=0, formula=formula, robust=False, drop_first=True)
        own = own.fit(frame, store_covariance_matrix=True) if formula else own.fit(x, columns["y"])
        return own.coef_[:5]

    return timed(work)


def rustystats_slopes(columns, family="gamma"):
    """With standard errors."""
    need("rustystats")
    import polars
    import rustystats

    frame, terms = polars.DataFrame(columns), {name: {"type": "linear"} for name in columns if name != "y"}
    return timed(lambda: rustystats.glm_dict("y", terms, frame, family=family, link="log").fit().params[1:6])


def bare_gamma_peers(columns):
    return {"glum on bare arrays": partial(glum_slopes, columns), "rustystats": partial(rustystats_slopes, columns)}


def numpyro_weibull(columns, effective_size):
    """The time for so many effective draws, with compilation and warm-up left out."""
    need("numpyro")
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    x = np.array([column for name, column in columns.items() if name != "y"])

    def model():
        theta = numpyro.sample("theta", distributions.Normal(0, 5).expand([len(x) + 2]))
        law = distributions.Weibull(jax.numpy.exp(theta[0] + theta[1:-1] @ x), jax.numpy.exp(theta[-1]))
        numpyro.sample("y", law, obs=columns["y"])

    kernel = NUTS(model)
    state = kernel.init(jax.random.PRNGKey(0), 1000, model_args=(), model_kwargs={})

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z["theta"]

    run = jax.jit(lambda state: jax.lax.scan(step, state, length=4000))
    warm = run(state)[0]
    seconds, draws = timed(lambda: np.asarray(run(warm)[1]))
    return Timed(seconds * effective_size / effective_sample_size(draws[None]).min(), draws.mean(axis=0))


def gpboost_gamma(columns, groups):
    """Laplace's approximation, with standard errors."""
    need("gpboost")
    from gpboost import GPModel

    x = np.column_stack([np.ones(len(columns["y"])), *(own for name, own in columns.items() if name[0] == "x")])

    def work():
        own = GPModel(group_data=np.column_stack([columns[name] for name in groups]).astype(int), likelihood="gamma")
        own.fit(columns["y"], x)
        return np.asarray(own.get_coef(std_err=True))[0, 1:]

    return timed(work)


def glum_path(columns, strengths, folds):
    """The cross-validated lasso of a Poisson regression, at these strengths."""
    need("glum")
    from glum import GeneralizedLinearRegressorCV

    x = np.asfortranarray(pd.DataFrame(columns).drop(columns="y"))
    own = GeneralizedLinearRegressorCV(family="poisson", l1_ratio=1, alphas=strengths, cv=folds, scale_predictors=True)
    return timed(lambda: own.fit(x, columns["y"]).coef_[:5])
