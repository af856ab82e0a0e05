"""The families against their definitions in mpmath, and against the gamma-Maxwell paper's series."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from models.core.records import Refusal
from models.distributions.catalogue import FAMILIES, POSITIVE_FAMILIES, family_named
from models.distributions.evaluation import EvaluationSpec, evaluate
from models.numerics.jets import Jet, constants


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def prentice(z, sigma, q):
    if not q:
        return mp.ncdf(mp.log(z) / sigma)
    lower = lower_gamma(q**-2, q**-2 * z ** (q / sigma))
    return lower if q > 0 else 1 - lower


def student(t, df):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t**2), regularized=True) / 2
    return tail if t < 0 else 1 - tail


def box_cox(kernel, z, sigma, nu):
    if nu < 0:
        return 1 - box_cox(kernel, 1 / z, sigma, -nu)
    cut = kernel(-1 / (nu * sigma))
    return (kernel((z**nu - 1) / (nu * sigma)) - cut) / (1 - cut)


BASELINES = {
    "exponential": lambda z: 1 - mp.exp(-z),
    "rayleigh": lambda z: 1 - mp.exp(-(z**2)),
    "maxwell": lambda z: lower_gamma(1.5, z**2),
    "inverse_exponential": lambda z: 2 ** (-1 / z),
    "weibull": lambda z, k: 1 - mp.exp(-(z**k)),
    "inverse_weibull": lambda z, k: 2 ** -(z**-k),
    "gamma": lambda z, k: lower_gamma(k, k * z),
    "inverse_gamma": lambda z, k: 1 - lower_gamma(k, k / z),
    "lognormal": lambda z, sigma: mp.ncdf(mp.log(z) / sigma),
    "loglogistic": lambda z, k: 1 / (1 + z**-k),
    "inverse_gaussian": lambda z, k: (
        mp.ncdf(mp.sqrt(k / z) * (z - 1)) + mp.exp(2 * k) * mp.ncdf(-mp.sqrt(k / z) * (z + 1))
    ),
    "birnbaum_saunders": lambda z, k: mp.ncdf((mp.sqrt(z) - 1 / mp.sqrt(z)) / k),
    "gompertz": lambda z, k: 1 - mp.exp(-k * mp.expm1(z)),
    "lomax": lambda z, k: 1 - (1 + z) ** -k,
    "inverse_lomax": lambda z, k: (1 + 1 / z) ** -k,
    "burr": lambda z, c, k: 1 - (1 + z**c) ** -k,
    "generalized_gamma": prentice,
    "gb2": lambda z, k, a, b: mp.betainc(a, b, 0, 1 / (1 + z**-k), regularized=True),
    "box_cox_normal": lambda z, sigma, nu: box_cox(mp.ncdf, z, sigma, nu),
    "box_cox_t": lambda z, sigma, nu, tau: box_cox(lambda t: student(t, tau), z, sigma, nu),
}
GENERATORS = {
    None: lambda g: g,
    "gamma": lambda g, alpha: lower_gamma(alpha, -mp.log(1 - g)),
    "beta": lambda g, a, b: mp.betainc(a, b, 0, g, regularized=True),
    "odd_loglogistic": lambda g, alpha: g**alpha / (g**alpha + (1 - g) ** alpha),
    "transmuted": lambda g, weight: g * (1 + weight * (1 - g)),
    "alpha_power": lambda g, alpha: (alpha**g - 1) / (alpha - 1),
    "maxwell": lambda g, theta: lower_gamma(1.5, (g / (theta * (1 - g))) ** 2),
    "exponentiated": lambda g, alpha: g**alpha,
    "kumaraswamy": lambda g, a, b: 1 - (1 - g**a) ** b,
    "marshall_olkin": lambda g, alpha: g / (g + alpha * (1 - g)),
    "topp_leone": lambda g, alpha: (1 - (1 - g) ** 2) ** alpha,
    "lindley": lambda g, theta: 1 - (1 - theta * mp.log(1 - g) / (1 + theta)) * (1 - g) ** theta,
}


def evaluated(name, parameters, **asked):
    return evaluate(family_named(name), EvaluationSpec(parameters=parameters, **asked))


def check_against_mpmath(name, shapes, at, digits=150, tail_tolerance=3e-12):
    family = FAMILIES[name]
    own = len(FAMILIES[family.baseline or name].shapes)
    found = evaluated(name, dict(zip(family.parameters, [1, *shapes], strict=True)), at=at)
    with mp.workdps(digits):
        exact = [mp.mpf(shape) for shape in shapes]

        def cdf(z):
            return GENERATORS[family.generator](BASELINES[family.baseline or name](z, *exact[:own]), *exact[own:])

        for k, z in enumerate(map(mp.mpf, at)):
            here, step = cdf(z), z * mp.mpf(10) ** -20
            expected, log_pdf = (mp.log(here), mp.log(1 - here)), mp.log((cdf(z + step) - here) / step)
            assert_allclose(found.log_pdf[k], float(log_pdf), rtol=1e-12, atol=1e-12)
            tails = found.log_cdf[k], found.log_survival[k]
            assert_allclose(tails, np.array(expected, dtype=float), rtol=tail_tolerance, atol=1e-300)


@pytest.mark.parametrize("name", POSITIVE_FAMILIES)
def test_every_family_in_both_tails(name):
    shapes = [1.6, 0.7, 0.8, 1.3][: len(FAMILIES[name].shapes)]
    shapes = [
        0.6 if shape.name == "lambda" else value for shape, value in zip(FAMILIES[name].shapes, shapes, strict=True)
    ]
    parameters = dict(zip(FAMILIES[name].parameters, [1, *shapes], strict=True))
    check_against_mpmath(name, shapes, evaluated(name, parameters, p=[1e-40, 1e-5, 0.4, 1 - 1e-15]).quantile)


@pytest.mark.parametrize(
    ("name", "shapes", "at"),
    [
        ("gamma", [2.5], [1e-200, 360]),
        ("gamma", [0.001], [1e-250, 1, 3000]),
        ("gamma", [3e4], [0.9, 0.999, 1.1]),
        ("gamma", [900], [0.35, 2.2]),
        ("gamma_maxwell", [2.41], [1e-40, 35]),
        ("beta_weibull", [1.2, 30, 0.4], [1e-6, 350]),
        ("inverse_gaussian", [0.01], [1e-5, 1e5]),
        ("generalized_gamma", [0.5, 0.0], [0.01, 30]),
        ("generalized_gamma", [0.5, -0.009], [0.05, 1, 12]),
        ("generalized_gamma", [0.5, 0.011], [0.05, 1, 12]),
        ("transmuted_maxwell", [-1.0], [1e-8, 1, 9]),
        ("box_cox_t", [1e18, -1.2, 1.6], [1e-17, 1e-15, 1e-13]),
        ("box_cox_t", [1e18, 1.2, 40.0], [1e13, 1e15, 1e20]),
        ("box_cox_normal", [1e18, -1.2], [1e-15, 1e-13]),
        ("gb2", [2.0, 900.0, 3.0], [0.9, 1.5]),
        ("alpha_power_weibull", [1.5, 1 + 1e-9], [1e-8, 1, 9]),
    ],
)
def test_where_scipy_underflows_or_a_formula_changes(name, shapes, at):
    check_against_mpmath(name, shapes, at, digits=800, tail_tolerance=5e-9)  # The saddlepoint formula leaves 1e-9.


def test_moments_exist_by_the_tail_index():
    assert evaluated("inverse_exponential", {"scale": 2}, moments=[1, 0.5]).moments == [
        np.inf,
        pytest.approx(np.sqrt(2 * np.log(2) * np.pi)),
    ]
    assert evaluated("loglogistic", {"scale": 1, "shape": 1}, moments=[1]).moments == [np.inf]
    barely = evaluated("loglogistic", {"scale": 1, "shape": 1.001}, moments=[1]).moments
    assert barely == pytest.approx([np.pi / 1.001 / np.sin(np.pi / 1.001)], rel=1e-8)
    wide = evaluated("lognormal", {"scale": 1, "sigma": 3}, moments=[-2, 4], mgf=[1e-3])
    assert (wide.moments, wide.mgf) == (pytest.approx(np.exp([18, 72]), rel=1e-8), [np.inf])
    assert evaluated("gamma", {"scale": 3, "shape": 1.5}, mgf=[0.49, 0.5]).mgf == [pytest.approx(0.02**-1.5), np.inf]


def test_samples_are_seeded_and_follow_the_cdf():
    one, same = (evaluated("weibull", {"scale": 2, "shape": 1.5}, sample=5000, seed=3).sample for _ in range(2))
    assert one == same
    assert stats.kstest(one, stats.weibull_min(1.5, scale=2).cdf).pvalue > 0.01


def theorem_1_weights(alpha, count):
    """The coefficients of (-log(1 - u) / u)^(alpha - 1), by Miller's recurrence for a series' power."""
    base, power = 1 / np.arange(1, count + 1), np.ones(count)
    for k in range(1, count):
        j = np.arange(1, k + 1)
        power[k] = ((alpha * j - k) * base[j]) @ power[k - j] / k
    return power


def test_theorem_1_gives_the_density_and_its_moments_and_generating_function():
    alpha, count, y = 2.41, 6000, np.linspace(0, 6, 1201)[1:]
    assert theorem_1_weights(alpha, 4) == pytest.approx([1, 0.705, 0.5422625, 0.4417442], abs=1e-7)
    maxwell, powers = stats.maxwell(scale=np.sqrt(0.5)), alpha + np.arange(count)[:, None]
    weights = theorem_1_weights(alpha, count)[:, None] / special.gamma(alpha) / powers
    series = (weights * powers * maxwell.pdf(y) * maxwell.cdf(y) ** (powers - 1)).sum(axis=0)
    own = evaluated("gamma_maxwell", {"scale": 1, "alpha": alpha}, at=y.tolist(), moments=[1, 2], mgf=[-1])
    assert series[y < 2.5] == pytest.approx(np.array(own.pdf)[y < 2.5], rel=1e-8)
    # The terms that are left out weigh about 5e-4 in all, and lie between y = 3 and 4.5.
    rest = 1 - weights.sum()
    for function, value in zip((lambda y: y, np.square, lambda y: np.exp(-y)), own.moments + own.mgf, strict=True):
        low, high = sorted(function(np.array([3, 4.5])))
        assert low * rest < value - np.trapezoid(function(y) * series, y) < high * rest


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("weibul", {}, "'weibull'"),
        ("exponentiated_inverse_weibull", {}, "not identifiable"),
        ("weibull", {"scale": 1}, "'shape'"),
        ("weibull", {"scale": 1, "shape": 0}, "above 0"),
        ("transmuted_maxwell", {"scale": 1, "lambda": 2}, "from -1 to 1"),
    ],
)
def test_refusals_name_the_cause(name, parameters, words):
    with pytest.raises(Refusal, match=words):
        evaluated(name, parameters)


@pytest.mark.parametrize("log_shape", [9.2, 9.3, 12])
def test_a_huge_gamma_shape_has_its_exact_hazard_far_into_the_tail(log_shape):
    """A generator reads the baseline there, and any error in the hazard unbalances its density."""
    t = np.array([1.5, 30, 600])
    with np.errstate(all="ignore"):
        found = FAMILIES["gamma"].standard_law(Jet(t), constants([np.array([log_shape])])).log_hazard.value
    with mp.workdps(400):
        a = mp.exp(log_shape)
        # Γ(a, z) = z^a e^-z U(1, 1 + a, z), whose series in 1 / z converges here to the last digit.
        points = [a * mp.exp(each) for each in t]
        expected = [-mp.log(mp.fsum(mp.ff(a - 1, k) / z ** (k + 1) for k in range(40))) for z in points]
    assert found == pytest.approx(np.array(expected, dtype=float), abs=1e-10)


@pytest.mark.parametrize("log_b", [40, 400, 5000])
def test_the_beta_generator_reaches_its_gamma_limit_past_overflow(log_b):
    u = np.linspace(-3, 2, 6)
    with np.errstate(all="ignore"):
        law = FAMILIES["beta_exponential"].standard_law(Jet(u - log_b), constants(np.array([[np.log(2)], [log_b]])))
        assert law.log_cdf.value == pytest.approx(stats.gamma.logcdf(np.exp(u), 2), rel=1e-9)
        assert law.log_density.value == pytest.approx(stats.loggamma.logpdf(u, 2), rel=1e-9)
