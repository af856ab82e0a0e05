"""The baseline families. In each cdf, z = y / scale; in each law, t = log z."""

import numpy as np

from models.distributions.family import IDENTITY, Family, Shape
from models.distributions.gamma_law import gamma_law, prentice_law
from models.distributions.inverse_gaussian_law import InverseGaussian
from models.distributions.laws import Curve, Gumbel, Logistic, Normal, mirror
from models.distributions.maxwell_law import Maxwell
from models.numerics.jets import Jet
from models.numerics.special import LOG_2, sinh, softplus

_TWICE = Jet(LOG_2)
_LOG_LOG_2 = float(np.log(LOG_2))

_POWER = Shape("shape", spread_power=-1)
_PRECISION = Shape("shape", spread_power=-0.5)
_SIGMA = Shape("sigma", spread_power=1)


def _root_difference(t: Curve) -> Curve:
    """√z - 1/√z."""
    return Curve(2 * sinh(0.5 * t.at), t.log_slope + softplus(t.at) - 0.5 * t.at - LOG_2)


BASELINES = (
    Family("exponential", "1 - exp(-z)", Gumbel, scale_is="the mean", one_peak=True),
    Family("rayleigh", "1 - exp(-z²)", lambda t: Gumbel(t.times(_TWICE)), one_peak=True),
    Family("maxwell", "P(3/2, z²)", lambda t: Maxwell(t.times(_TWICE)), one_peak=True),
    Family(
        "inverse_exponential",
        "exp(-log(2) / z)",
        lambda t: mirror(Gumbel(-t + _LOG_LOG_2)),
        scale_is="the median",
        one_peak=True,
    ),
    Family("weibull", "1 - exp(-z^shape)", lambda t, k: Gumbel(t.times(k)), (_POWER,), one_peak=True),
    Family(
        "inverse_weibull",
        "exp(-log(2) z^-shape)",
        lambda t, k: mirror(Gumbel(-t.times(k) + _LOG_LOG_2)),
        (_POWER,),
        scale_is="the median",
        one_peak=True,
    ),
    Family(
        "gamma",
        "P(shape, shape z)",
        lambda t, k: gamma_law(k, t),
        (_PRECISION,),
        scale_is="the mean",
        one_peak=True,
        precision_power=1,
    ),
    Family("inverse_gamma", "Q(shape, shape / z)", lambda t, k: mirror(gamma_law(k, -t)), (_PRECISION,), one_peak=True),
    Family(
        "lognormal",
        "Φ(log(z) / sigma)",
        lambda t, sigma: Normal(t.times(-sigma)),
        (_SIGMA,),
        precision_power=-0.5,
        scale_is="the median",
        one_peak=True,
    ),
    Family(
        "loglogistic",
        "1 / (1 + z^-shape)",
        lambda t, k: Logistic(t.times(k)),
        (_POWER,),
        scale_is="the median",
        one_peak=True,
    ),
    Family(
        "inverse_gaussian",
        "Φ(√(shape / y) (z - 1)) + exp(2 shape / scale) Φ(-√(shape / y) (z + 1))",
        lambda t, precision: InverseGaussian(precision, t),
        (Shape("shape", spread_power=-0.5, has_unit=True),),
        precision_power=1,
        scale_is="the mean",
    ),
    Family(
        "birnbaum_saunders",
        "Φ((√z - 1/√z) / shape)",
        lambda t, k: Normal(_root_difference(t).times(-k)),
        (Shape("shape", spread_power=1),),
        scale_is="the median",
    ),
    Family("gompertz", "1 - exp(-shape (e^z - 1))", lambda t, k: Gumbel(t.hazard_to_odds() + k), (Shape("shape"),)),
    Family("lomax", "1 - (1 + z)^-shape", lambda t, k: Gumbel(t.odds_to_hazard() + k), (Shape("shape"),)),
    Family(
        "inverse_lomax", "(1 + 1/z)^-shape", lambda t, k: mirror(Gumbel((-t).odds_to_hazard() + k)), (Shape("shape"),)
    ),
    Family(
        "burr",
        "1 - (1 + z^shape)^-tail",
        lambda t, c, k: Gumbel(t.times(c).odds_to_hazard() + k),
        (_POWER, Shape("tail")),
    ),
    Family(
        "generalized_gamma",
        "P(q^-2, q^-2 z^(q / sigma)) if q > 0, Q of the same if q < 0, lognormal if q = 0",
        lambda t, sigma, q: prentice_law(q, t.times(-sigma)),
        (_SIGMA, Shape("q", IDENTITY)),
        scale_is="exp(mu) in Prentice's form",
    ),
)
