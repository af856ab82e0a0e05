"""The laws that rest on special functions: every derivative against mpmath, far into both tails."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from models.distributions.beta_law import Beta
from models.distributions.catalogue import FAMILIES
from models.distributions.gamma_law import gamma_law, prentice_law
from models.distributions.inverse_gaussian_law import InverseGaussian
from models.distributions.laws import Curve
from models.distributions.maxwell_law import Maxwell
from models.distributions.quantiles import standard_quantile
from models.numerics.chebyshev import interpolated
from models.numerics.jets import Jet, variables
from tests.statistics.derivatives import exact_parts, jet_parts

QUANTITIES = ("log_density", "log_cdf", "log_survival", "log_hazard", "log_reverse_hazard")


def logs(density, tail, is_upper):
    """`QUANTITIES`, from the tail that can be had without cancellation."""
    log_density, (log_cdf, log_survival) = mp.log(density), (mp.log(tail), mp.log1p(-tail))[:: -1 if is_upper else 1]
    return log_density, log_cdf, log_survival, log_density - log_survival, log_density - log_cdf


def gamma(x, log_shape):
    excess = mp.exp(log_shape) * mp.expm1(x)
    is_far = excess > 1000
    with mp.extradps(0 if is_far else int(max(excess, 0) / 2)):  # The digits that 1 - cdf loses.
        a, z = mp.exp(log_shape), mp.exp(x + log_shape)
        density = mp.exp(a * mp.log(z) - z - mp.loggamma(a))
        ratio = mp.hyp2f0(1, 1 - a, -1 / z) / z if is_far else mp.hyp1f1(1, a + 1, z, maxterms=10**6) / a
        return logs(density, density * ratio, is_upper=is_far)


def prentice(w, q):
    log_density, log_cdf, log_survival, *_ = gamma(w * q, -mp.log(q * q))
    log_density, (log_cdf, log_survival) = log_density + mp.log(abs(q)), (log_cdf, log_survival)[:: int(mp.sign(q))]
    return log_density, log_cdf, log_survival, log_density - log_survival, log_density - log_cdf


def beta(log_odds, log_a, log_b):
    if is_upper := log_odds > log_a - log_b:
        log_odds, log_a, log_b = -log_odds, log_b, log_a
    a, b, p, q = mp.exp(log_a), mp.exp(log_b), 1 / (1 + mp.exp(-log_odds)), 1 / (1 + mp.exp(log_odds))
    density = p**a * q**b / mp.beta(a, b)
    return logs(density, density * mp.hyp2f1(a + b, 1, a + 1, p) / a, is_upper)


def inverse_gaussian(t, log_precision):
    z, k, side = mp.exp(t), mp.exp(log_precision), 1 if t < 0 else -1
    root = mp.sqrt(k / z)
    tail = mp.ncdf(side * root * (z - 1)) + side * mp.exp(2 * k) * mp.ncdf(-root * (z + 1))
    return logs(root * mp.npdf(root * (z - 1)), tail, side < 0)


def maxwell(x):
    log_shape = mp.log(1.5)
    return gamma(x - log_shape, log_shape)


def check(law_at, definition, point, tolerance):
    """An error is measured against 1, or against the exact part where that is larger."""
    x, *shapes = variables(np.array(point, dtype=float)[:, None])
    law = law_at(*shapes, Curve(x, Jet(0.0)))
    found = np.hstack([jet_parts(getattr(law, quantity), len(point)) for quantity in QUANTITIES])
    assert_allclose(found, exact_parts(definition, point, digits=60), rtol=tolerance, atol=tolerance)


def cases(tolerance, places, *shapes):
    return [pytest.param((x, *shapes), tolerance, id=str((x, *shapes))) for x in places]


@pytest.mark.parametrize(
    ("point", "tolerance"),
    [
        *cases(1e-14, [-300, -41.5, 4.6, 12], 0.9),  # Limits and continued fractions.
        *cases(1e-14, [-3, -1.3, 0.9], 6),
        *cases(1e-14, [-1.01, 1.01], 9.3),
        *cases(3e-9, [-40.5, -3, -0.01, 0.01, 2], 0.9),  # SciPy, with differences in the shape.
        *cases(2e-8, [-20, 1, 7, 12], -6),
        *cases(1e-7, [4.3], 0.9),
        *cases(1e-7, [-1.1, 0.8], 6),
        *cases(2e-7, [-0.11, -0.09, 0.02], 9.3),  # The saddlepoint formula.
        *cases(2e-6, [-0.99, 0.99], 9.3),
    ],
)
def test_the_gamma_law_has_exact_derivatives(point, tolerance):
    check(gamma_law, gamma, point, tolerance)


@pytest.mark.parametrize(
    ("point", "tolerance"),
    [
        *cases(1e-9, [-6, 9], 0.7),
        *cases(1e-14, [-9], -0.7),
        *cases(1e-4, [2], 0.0101),  # Around the change of formula the curvature in q has four or five digits.
        *cases(1e-4, [2, -20], -0.0099),
    ],
)
def test_prentices_law_has_exact_derivatives(point, tolerance):
    check(prentice_law, prentice, point, tolerance)


@pytest.mark.parametrize(
    ("point", "tolerance"),
    [
        *cases(1e-14, [-700, -90, 320, 700], 0.9, -0.4),  # The continued fraction.
        *cases(1e-14, [-650, 650], -3, -2),
        *cases(1e-13, [-4, 1.5], 5, 6),
        *cases(3e-9, [-2, 0.5, 2], 0.9, -0.4),  # SciPy, with differences in the shapes.
        *cases(3e-9, [-3], -9, 2),
        *cases(1e-8, [-550, -0.5, 550], -3, -2),
        *cases(5e-8, [-70, 280], 0.9, -0.4),
        *cases(5e-8, [-2.5, -0.2], 5, 6),
    ],
)
def test_the_beta_law_has_exact_derivatives(point, tolerance):
    check(Beta, beta, point, tolerance)


@pytest.mark.parametrize(
    ("point", "tolerance"),
    [
        *cases(2e-11, [-3, -0.01, 0.01, 3], 0.5),
        *cases(2e-12, [-12, -4.1, -3.9, 5, 15], -6),
        *cases(1e-10, [-1, 0.02, 1], 8),
        *cases(5e-8, [7, 9.5, 10.2], 0.5),
        *cases(5e-8, [13], -6),
        *cases(5e-6, [-12, 14], 0.5),  # Here the normal hazard's curvature is its leading term alone.
    ],
)
def test_the_inverse_gaussian_law_has_exact_derivatives(point, tolerance):
    check(InverseGaussian, inverse_gaussian, point, tolerance)


@pytest.mark.parametrize(
    ("point", "tolerance"),
    [*cases(1e-13, [-400, -30, -4.01, 0, 3]), *cases(1e-11, [-3.99, 8]), *cases(1e-6, [18]), *cases(1e-8, [19])],
)
def test_the_maxwell_law_has_exact_derivatives(point, tolerance):
    check(Maxwell, maxwell, point, tolerance)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("gamma", [-3.0]),
        ("gamma", [0.9]),
        ("gamma", [7.0]),
        ("gb2", [0.3, -1.0, 2.0]),
        ("generalized_gamma", [0.2, -0.6]),
    ],
)
def test_on_many_rows_the_interpolated_derivatives_are_those_of_a_few_rows_at_a_time(name, shapes):
    family, shapes = FAMILIES[name], [np.array([shape]) for shape in shapes]
    with np.errstate(all="ignore"):
        t = standard_quantile(family, np.linspace(-9, 9, 2000), shapes)

        def derivatives(some):
            own, *rest = variables([some, *shapes])
            found = family.standard_law(own, rest).log_survival
            return np.array(
                np.broadcast_arrays(*(part[key] for part in (found.first, found.second) for key in sorted(part)))
            )

        assert derivatives(t) == pytest.approx(
            np.hstack([derivatives(own) for own in np.split(t, 20)]), rel=3e-7, abs=3e-7
        )


def test_a_function_with_a_corner_is_not_interpolated():
    x = np.linspace(-1, 2, 1000)
    assert interpolated(lambda own: np.abs(own)[None], x, 1e-10)[0] == pytest.approx(np.abs(x), abs=0)
