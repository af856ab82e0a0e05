"""One side of a profile, walked along curves whose ends are known, and the spring that pins a coefficient."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.local import RIGHT, analyse
from models.diagnostics.profile import _advance, _Point, _Walk
from models.inference.estimands import LinearForms
from models.inference.profile import Spring
from tests.statistics.derivatives import differences
from tests.statistics.entry_points import fitted_of
from tests.statistics.oracles import design, least_squares

CRITICAL, SCALE = 1.7, 0.3


def walk_of(side=1, origin=0.0):
    first = _Point(0, 0, 0, np.array([1.0, 2]))
    return _Walk(0, origin, side, SCALE, CRITICAL, np.array([1, -3]), [first], SCALE * CRITICAL / 4)


def walked(loss, **options):
    """`loss` is the fall in log-likelihood at so many standard errors, or NaN where a refit fails."""
    walk, aims = walk_of(**options), []
    while walk.aim is not None and len(aims) < 30:
        aims.append(z := walk.aim / SCALE)
        slope = (loss(z + 1e-7) - loss(z - 1e-7)) / 2e-7 / SCALE
        walk.record(None if np.isnan(loss(z)) else _Point(walk.aim, np.sqrt(2 * loss(z)), slope, np.zeros(2)))
    return walk, np.array(aims)


def test_a_parabola_is_walked_in_even_steps_of_which_the_fourth_is_past_the_end():
    walk, aims = walked(lambda z: z * z / 2)
    assert aims == pytest.approx(CRITICAL * np.r_[1 / 4 + np.arange(4) / 3.5, 1])
    assert (walk.end, walk.notes("scale", "x")) == (pytest.approx(SCALE * CRITICAL), [])


@pytest.mark.parametrize(
    "loss", [lambda z: np.expm1(z) - z, lambda z: np.log1p(z * z / 2), lambda z: z**4, lambda z: z * z / 2000]
)
def test_the_end_of_a_skewed_profile_is_found_in_a_few_points_that_at_most_double_the_distance(loss):
    walk, aims = walked(loss)
    assert walk.end / SCALE == pytest.approx(optimize.brentq(lambda z: loss(z) - CRITICAL**2 / 2, 0, 99), rel=1e-4)
    assert len(aims) < 10
    assert (aims[1:] <= 2 * aims[:-1] + 1 + 1e-9).all()


@pytest.mark.parametrize("before", [lambda z: 0 * z, lambda z: z * z / 20])
def test_a_cliff_is_bisected_until_its_place_is_known(before):
    walk, aims = walked(lambda z: before(z) + 50 * (z > 2.2))
    assert walk.end / SCALE == pytest.approx(2.2, abs=5e-5)
    assert 15 < len(aims) < 22


@pytest.mark.parametrize(("origin", "far"), [(0, 30), (-12, 110), (30, 230)])
def test_a_side_that_levels_off_is_open_once_it_has_been_followed_far_past_the_estimates_own_size(origin, far):
    walk, aims = walked(lambda z: -np.expm1(-z * z / 2), origin=origin, side=-1)
    assert aims[-2] <= far < aims[-1] == pytest.approx(2 * aims[-2] + 1)
    (note,) = walk.notes("scale", "x")
    assert (note.code, note.message[:42]) == ("open_interval", "The interval of scale: x has no lower end:")


def test_a_side_that_still_falls_slowly_is_followed_to_its_end_however_far():
    walk, _ = walked(lambda z: 0.2 * np.log1p(z))
    assert walk.end / SCALE == pytest.approx(np.expm1(CRITICAL**2 / 0.4), rel=1e-3)


def test_a_failed_refit_halves_the_way_and_the_fifth_gives_the_side_up():
    walk, aims = walked(lambda z: z * z / 2 if z < 0.44 else np.nan)
    assert aims == pytest.approx(CRITICAL * (1 / 4 + np.r_[0, 0.5 ** np.arange(5)] / 3.5))
    (note,) = walk.notes("shape", "u")
    assert (note.code, note.message[:42]) == ("profile_lost", "The interval of shape: u has no upper end ")


@pytest.mark.parametrize("distance", [0, -0.1])
def test_a_refit_that_comes_to_rest_on_the_wrong_side_has_failed(distance):
    walk = walk_of()
    aim = walk.aim
    walk.record(_Point(distance, 1, 1, np.zeros(2)))
    assert (len(walk.points), walk.lost, walk.aim) == (1, [aim], pytest.approx(aim / 2))


def test_a_refit_starts_on_the_line_through_the_last_two_points_inside_its_aim():
    walk = walk_of()
    walk.points += [_Point(at, 1, 1, np.array(point)) for at, point in ((2, [5.0, 2]), (5, [8.0, 11]), (9, [0.0, 0]))]
    starts = [walk.start(aim) for aim in (0, 1.5, 2, 3, 7.5)]
    assert starts == pytest.approx(np.array([[1, 2], [2.5, -2.5], [3, -4], [7, 2], [10.5, 18.5]]))


@pytest.mark.parametrize("side", [-1, 1])
def test_a_first_point_is_near_its_aim_with_the_depth_and_slope_of_least_squares(columns, side):
    own = fitted_of(columns, family="lognormal")
    line, squares, inverse = least_squares(design(columns["x"]), np.log(columns["y"]))
    se, walk = np.sqrt(squares / 120 * inverse[1, 1]), _Walk.of(own, 1, side, CRITICAL)
    assert [walk.origin, walk.scale, walk.aim] == pytest.approx([line[1], se, se * CRITICAL / 4], rel=1e-4)
    assert own.problem.transform @ walk.direction == pytest.approx(
        side * np.r_[inverse[1] / inverse[1, 1], 0], abs=1e-5
    )
    _advance(own, [walk], own.likelihood.values(own.coefficients[None])[0])
    distance, depth, fall, _ = walk.points[1]
    growth = (distance / se) ** 2 / 120
    assert distance == pytest.approx(se * CRITICAL / 4, rel=2e-3)
    assert [depth**2, fall] == pytest.approx([120 * np.log1p(growth), distance / se**2 / (1 + growth)], rel=1e-4)


def test_the_spring_takes_half_its_stiffness_times_the_squared_stretch_with_exact_derivatives(columns):
    own, rng, members = fitted_of(columns), np.random.default_rng(0), np.array([2, 0])
    contrasts, targets, stiffness = rng.normal(size=(3, 3)), rng.normal(size=3), np.array([30.0, 50, 70])
    pinned, points = (
        Spring(
            own.likelihood, LinearForms(contrasts), np.eye(3), np.arange(3), np.zeros(3, dtype=int), targets, stiffness
        ),
        own.coefficients + rng.normal(0, 0.1, (2, 3)),
    )
    value, gradient, information = pinned(points, members)
    prior = stats.norm(targets[members], stiffness[members] ** -0.5)
    spring = prior.logpdf(np.vecdot(points, contrasts[members])) - prior.logpdf(targets[members])
    assert value == pytest.approx(own.likelihood.values(points) + spring)
    assert gradient == pytest.approx(differences(lambda at: pinned(at, members).value, points), rel=1e-6)
    assert information == pytest.approx(-differences(lambda at: pinned(at, members).gradient, points), rel=1e-6)


def test_a_level_with_no_event_has_the_one_end_at_which_its_survival_is_unlikely(columns):
    y, rare = columns["y"][:30], (np.arange(30) < 4) * 1.0
    rows = {"y": y, "rare": rare, "common": 1 - rare, "event": 1 - rare}
    own = fitted_of(rows, formula="y ~ 0 + rare + common", family="exponential", censoring=RIGHT)
    (curve,) = analyse(own, kind="profile", terms=["rare"], level=0.9).result.profiles
    assert curve.lower == pytest.approx(np.log(y[:4].sum() / (stats.chi2.ppf(0.9, 1) / 2)), abs=1e-3)
    assert np.isnan(curve.upper)
