"""Newton's method, on functions whose tops are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, rosen, rosen_der, rosen_hess

from models.numerics.newton import FLAT, Evaluation, Penalised, Penalty, Stop, is_positive_definite, maximise


class Function:
    """An objective from a rule for one point and member. It keeps the points that it was asked about."""

    size = 1.0

    def __init__(self, rule):
        self.rule, self.asked = rule, []

    def __call__(self, coefficients, members):
        self.asked += list(coefficients.copy())
        parts = zip(*map(self.rule, coefficients, members), strict=True)
        return Evaluation(*(np.array(part, dtype=float) for part in parts))


def quadratic(top, information):
    return Function(lambda x, _: (3 - (x - top) @ information @ (x - top) / 2, information @ (top - x), information))


def curve(value, slope, information):
    return Function(lambda x, _: (value(x[0]), [slope(x[0])], [[information(x[0])]]))


def valley():
    return Function(lambda x, _: (-rosen(x), -rosen_der(x), rosen_hess(x)))


def climb(objective, *starts, **options):
    return maximise(objective, np.array(starts, dtype=float), np.ones(len(starts[0])), **options)


@pytest.mark.parametrize("seed", range(5))
def test_one_step_reaches_the_top_of_a_quadratic_in_any_units(seed):
    rng = np.random.default_rng(seed)
    units, root = 10 ** rng.uniform(-6, 6, 4), rng.normal(size=(9, 4))
    top, information = rng.uniform(-0.9, 0.9, 4) * units, root.T @ root / np.outer(units, units)
    objective = quadratic(top, information)
    found = maximise(objective, np.zeros((1, 4)), units)
    assert (found.stop, found.converged, found.reached, found.iterations) == (Stop.CONVERGED, True, True, 2)
    assert len(objective.asked) == 2
    assert_allclose(found.coefficients[0], top, rtol=1e-13)
    assert_allclose(found.information[0], information, rtol=1e-14)
    assert_allclose(found.value, 3, rtol=1e-15)


def test_the_last_step_is_taken_without_being_evaluated():
    objective = quadratic(np.array([1e-5]), np.eye(1))
    found = climb(objective, [0])
    assert len(objective.asked) == 1
    assert_allclose([found.coefficients.item(), found.value.item()], [1e-5, 3], rtol=1e-15)


def test_a_curved_valley_is_followed_to_its_end_from_anywhere():
    found = climb(valley(), *np.random.default_rng(0).uniform(-3, 3, (12, 2)))
    assert found.converged.all()
    assert_allclose(found.coefficients, 1, rtol=1e-8)


def test_a_top_at_infinity_levels_off():
    found = climb(curve(lambda x: -np.exp(-x), lambda x: np.exp(-x), lambda x: np.exp(-x)), [0])
    assert (found.stop, found.converged, found.reached) == (Stop.LEVELLED, False, True)
    assert -1e-6 < found.value < 0


def test_a_coarser_level_gives_up_a_slow_rise_sooner():
    rising = curve(lambda x: -1 / x, lambda x: x**-2, lambda x: 2 * x**-3)
    coarse, fine = (climb(rising, [1], level=level) for level in (1e-1, 1e-3))
    assert coarse.stop == fine.stop == Stop.LEVELLED
    assert coarse.iterations < fine.iterations
    assert -0.1 < coarse.value < fine.value


def test_a_direction_without_information_is_not_convergence():
    found = climb(quadratic(np.ones(2), np.diag([1.0, 0])), [0, 5])
    assert found.stop == Stop.LEVELLED
    assert_allclose(found.coefficients, [[1, 5]], rtol=1e-11)


def test_a_gradient_that_promises_what_no_step_gains_is_stuck():
    found = climb(curve(lambda x: -x, lambda x: 1, lambda x: 1), [0.5])
    assert (found.stop, found.reached, found.coefficients, found.value) == (Stop.STUCK, False, 0.5, -0.5)


@pytest.mark.parametrize("parts", [(np.nan, [1], [[1]]), (0, [np.inf], [[1]]), (0, [1], [[np.nan]])])
def test_a_start_with_anything_not_finite_is_stuck_at_once(parts):
    found = climb(Function(lambda *_: parts), [0])
    assert (found.stop, found.value, found.iterations) == (Stop.STUCK, -np.inf, 0)


def test_a_climb_that_runs_out_of_iterations_keeps_its_best_point():
    objective = valley()
    found = climb(objective, [-1.2, 1], max_iterations=4)
    assert (found.stop, found.reached, found.iterations) == (Stop.EXHAUSTED, False, 4)
    assert found.value == -rosen(found.coefficients[0]) == max(-rosen(x) for x in objective.asked)


def test_each_member_of_a_batch_climbs_as_it_would_alone():
    rules = [
        valley().rule,
        lambda *_: (np.nan, np.zeros(2), np.eye(2)),
        quadratic(np.array([40.0, -7]), np.diag([1.0, 3])).rule,
        quadratic(np.ones(2), np.diag([1.0, 0])).rule,
    ]
    starts = np.random.default_rng(0).normal(size=(4, 2))
    together = climb(Function(lambda x, member: rules[member](x, member)), *starts)
    assert list(together.stop) == [Stop.CONVERGED, Stop.STUCK, Stop.CONVERGED, Stop.LEVELLED]
    for member, rule in enumerate(rules):
        for name, alone in vars(climb(Function(rule), starts[member])).items():
            assert_allclose(getattr(together, name)[member], alone[0], rtol=1e-14)


def test_the_region_grows_while_steps_gain_what_they_promise():
    objective = quadratic(np.array([100.0]), np.eye(1))
    climb(objective, [0])
    assert_allclose(np.diff(np.ravel(objective.asked)), [2, 5, 12.5, 31.25, 49.25], rtol=1e-12)


def test_the_region_shrinks_after_a_step_out_of_the_domain():
    objective = curve(lambda x: np.log(x) - 10 * x, lambda x: 1 / x - 10, lambda x: x**-2)
    found = climb(objective, [1])
    assert_allclose(np.ravel(objective.asked[:3]), [1, -1, 1 / 3], rtol=1e-12)
    assert_allclose(found.coefficients, 0.1, rtol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_step_at_the_edge_of_the_region_is_the_best_of_its_length(seed):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(3, 3)), 20 * rng.normal(size=3)
    information = root @ root.T - seed % 2 * 4 * np.eye(3)  # Every other one is a saddle.
    objective = quadratic(np.linalg.solve(information, gradient), information)
    climb(objective, [0, 0, 0], max_iterations=1)

    def step(damping):
        return np.linalg.solve(information + damping * np.eye(3), gradient)

    damping = brentq(lambda d: np.linalg.norm(step(d)) - 2, 1e-9 - np.linalg.eigvalsh(information)[0], 1e3)
    assert_allclose(objective.asked[1], step(damping), rtol=1e-11)


def test_positive_definite_means_every_eigenvalue_above_the_floor():
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    stack = np.array([turn @ np.diag([least, 5]) @ turn.T for least in (1, 1.1 * FLAT, 0.9 * FLAT, -1)])
    assert_array_equal(is_positive_definite(stack), [True, True, False, False])
    assert_array_equal([is_positive_definite(one[None])[0] for one in stack], [True, True, False, False])
    assert_array_equal(is_positive_definite(stack, floor=0.5), [True, False, False, False])


def test_a_penalised_quadratic_has_the_top_of_a_normal_posterior():
    top, centre = np.array([1.0, -2]), np.array([0.5, 3])
    information, precision = np.array([[2, 0.5], [0.5, 1]]), np.array([[3, -1], [-1, 0.7]])
    penalised = Penalised(quadratic(top, information), Penalty(centre, precision))
    found = climb(penalised, [0, 0], [9, 9])
    mean = np.linalg.solve(information + precision, information @ top + precision @ centre)
    gap = (top - centre) @ np.linalg.solve(np.linalg.inv(information) + np.linalg.inv(precision), top - centre)
    assert penalised.size == 1
    assert_allclose(found.coefficients, [mean] * 2, rtol=1e-13)
    assert_allclose(found.information, [information + precision] * 2, rtol=1e-15)
    assert_allclose(found.value, 3 - gap / 2, rtol=1e-14)
