"""The global search: its stages, which climbs survive, what counts as a spike, and what it finds."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.convergence import Case
from benchmarks.designs import Design
from benchmarks.local import RIGHT, problem_of
from models.core.records import Refusal
from models.numerics.newton import Optima, Stop
from models.optimise import global_search as search
from models.optimise.climbs import Climbs, Ends
from models.optimise.global_search import Round, _stages, _survivors_on_all_rows, _survivors_on_subsample
from models.optimise.maximum import classify, is_runaway
from models.optimise.search import find_maximum
from models.optimise.spikes import is_spiked
from tests.statistics.entry_points import fit_of

TOP, LEVEL, STUCK, RISING = Stop


def ends_of(*climbs, width=2):
    """Each is a log-likelihood, how the climb stopped, and whether it is on a spike."""
    value, stop, spiked = map(np.array, zip(*climbs, strict=True))
    points = np.zeros((len(climbs), width))
    return Ends(Optima(points, value * 1.0, None, stop, np.ones(len(climbs))), points, None, spiked > 0)


def test_only_a_true_top_has_a_height_and_convergence_breaks_a_tie():
    ends = ends_of((-5, LEVEL, 0), (-5, TOP, 0), (9, STUCK, 0), (9, RISING, 0), (9, LEVEL, 1), (9, TOP, 0))
    ends.plain[5, 1] = np.inf
    assert ends.heights == pytest.approx([-5, -5, *[-np.inf] * 4], abs=1e-5)
    assert (ends.heights.argmax(), ends.heights[0]) == (1, -5)


def test_two_climbs_that_are_stuck_at_one_height_have_found_an_edge():
    ends = ends_of((3, STUCK, 0), (3.0005, STUCK, 0), (4, STUCK, 0), (5, STUCK, 1), (5, STUCK, 1))
    assert ends.heights == pytest.approx([3, 3.0005, *[-np.inf] * 3])


ENDS = ends_of(
    *[(-13, RISING, 0), (-10, TOP, 0), (50, RISING, 1), (-11, RISING, 0), (-11.0005, RISING, 0)],
    *[(-11.002, RISING, 0), (-14, RISING, 0), (-12, STUCK, 0), (-np.inf, STUCK, 0)],
)


@pytest.mark.parametrize(("most", "margin", "kept"), [(9, 4, [1, 3, 5, 7, 0]), (2, 4, [1, 3]), (9, 1.5, [1, 3, 5])])
def test_on_a_subsample_the_highest_distinct_climbs_within_the_margin_go_on(most, margin, kept):
    assert _survivors_on_subsample(ENDS, Round(1, most, margin)) == kept


@pytest.mark.parametrize(
    ("most", "best", "keep_all", "kept"),
    [(2, -9, False, [3, 5]), (2, -9, True, [3, 5, 0]), (2, -np.inf, True, [3, 5, 0, 6]), (0, -9, True, [])],
)
def test_on_all_the_rows_only_climbs_that_are_still_rising_go_on(most, best, keep_all, kept):
    assert _survivors_on_all_rows(ENDS, Round(1, most, 5), best, keep_all=keep_all) == kept


@pytest.mark.parametrize(
    ("rows", "starts", "degree", "sizes"),
    [
        (2000, 40, 1, [2000]),
        (2001, 40, 1, [1000, 2001]),
        (4570, 7, 1, [4570]),
        (4571, 7, 1, [2285, 4571]),
        (16_000, 40, 1, [2000, 16_000]),
        (20_000, 40, 1, [1000, 2500, 20_000]),
        (3000, 40, 46, [1200, 3000]),
    ],
)
def test_each_stage_has_two_to_eight_times_the_rows_of_the_last(rows, starts, degree, sizes):
    x = np.linspace(1, 2, rows)
    formula = "y ~ x" if degree == 1 else f"y ~ bs(x, {degree})"
    likelihood = problem_of({"y": x, "x": x}, formula=formula, family="lomax").likelihood
    stages = _stages(likelihood, starts)
    assert ([len(stage) for stage in stages], stages[-1] is likelihood) == (sizes, True)


@pytest.fixture
def rounds(monkeypatch):
    """What each round of the search was given, and where it ended."""
    seen, run = [], Climbs.run

    def recorded(self, likelihood, points, steps, centre=None, level=None):
        ends = run(self, likelihood, points, steps, centre, level)
        seen.append(SimpleNamespace(rows=len(likelihood), points=points, penalised=centre is not None, ends=ends))
        return ends

    monkeypatch.setattr(Climbs, "run", recorded)
    return seen


def test_a_search_through_subsamples_ends_at_scipys_maximum_of_all_the_rows(rounds):
    y, reported = stats.burr12.rvs(2, 1.5, scale=3, size=6000, random_state=0), []
    problem = problem_of({"y": y}, formula="y ~ 1", family="burr")
    found = find_maximum(problem.likelihood, problem.intercepts, reported.append)

    def cost(logs):
        return -stats.burr12.logpdf(y, *np.exp(logs[1:]), scale=np.exp(logs[0])).mean()

    best = optimize.minimize(cost, np.log([3, 2, 1.5]), tol=1e-8)
    assert (found.converged, found.coefficients) == (True, pytest.approx(best.x, abs=1e-4))
    assert found.value == pytest.approx(np.log(y).sum() - 6000 * best.fun, abs=1e-6)
    assert [(each.rows < 6000, each.penalised) for each in rounds[:3]] == [(True, True)] * 2 + [(False, False)]
    assert found.iterations == sum(each.ends.optima.iterations.max() for each in rounds)
    assert reported == pytest.approx(np.arange(1, len(rounds)) / 5)


def test_a_new_stage_takes_the_survivors_a_few_reserves_the_far_starts_and_one_fresh_start(rounds):
    y = stats.weibull_min.rvs(1.5, size=2100, random_state=0)
    problem = problem_of({"y": y}, formula="y ~ 1", family="kumaraswamy_weibull")
    find_maximum(problem.likelihood, problem.intercepts)
    explored, narrowed, grown = rounds[:3]

    def places(among):
        return [k for point in grown.points for k in np.flatnonzero((among == point).all(axis=1))]

    reserves, survivors = places(narrowed.points), places(narrowed.ends.optima.coefficients)
    assert (explored.rows, narrowed.rows, grown.rows) == (1000, 1000, 2100)
    ranked, far = np.split(reserves, [-4])
    assert far.tolist() == list(range(len(narrowed.points) - 4, len(narrowed.points)))
    assert (ranked[0], ranked[-1] < len(narrowed.points) / 3) == (len(narrowed.points) - 5, True)
    assert narrowed.ends.optima.value[survivors[0]] == narrowed.ends.optima.value.max()
    assert len(grown.points) - len(_survivors_on_subsample(narrowed.ends, search._NARROW)) - 5 in range(3, 7)


@pytest.mark.parametrize(
    ("family", "advice"), [("lomax", "'lognormal' or 'loglogistic'"), ("gamma_weibull", "'weibull'")]
)
@pytest.mark.parametrize(("spiked", "code"), [(False, "no_convergence"), (True, "unbounded_likelihood")])
def test_a_search_with_no_top_is_refused_with_its_cause(monkeypatch, columns, family, advice, spiked, code):
    climbs = (-5, STUCK, 0), (-4, STUCK, spiked)
    monkeypatch.setattr(Climbs, "run", lambda _, rows, *__, **___: ends_of(*climbs, width=rows.width))
    with pytest.raises(Refusal, match=f"simpler family such as {advice}") as caught:
        fit_of(columns, family=family)
    assert caught.value.code == code


@pytest.mark.parametrize("unit", [1e-3, 10])
@pytest.mark.parametrize(
    ("others", "spiked", "fine"),
    [
        pytest.param(np.sqrt(2 * 5.1), np.exp(-8), None, id="a row that towers over the median one"),
        pytest.param(np.sqrt(2 * 4.9), None, np.exp(-8), id="a row that does not"),
        pytest.param(20, np.exp(-4.1), np.exp(-3.8), id="most rows far out in a tail"),
        pytest.param(0, np.exp(-15.1), np.exp(-14.8), id="most rows on the spike"),
    ],
)
def test_a_density_is_a_spike_by_its_height_over_the_median_row_and_over_the_spread(others, spiked, fine, unit):
    """One row is at a lognormal's median, and the others are this many sigmas from it."""
    for sigma, expected in ((spiked, True), (fine, False)):
        if sigma:
            sigma = sigma * unit
            columns = {"y": np.exp(sigma * np.array([others, 0, -others, others, 1])), "event": np.r_[np.ones(4), 0]}
            likelihood = problem_of(columns, formula="y ~ 1", family="lognormal", censoring=RIGHT).likelihood
            assert is_spiked(likelihood, np.array([[0, np.log(sigma)]]), unit).tolist() == [expected]


@pytest.mark.parametrize(("stop", "least", "runs_away"), [(TOP, 0.5, False), (LEVEL, 0.5, True), (LEVEL, -1e-3, True)])
def test_a_top_splits_its_inverse_information_into_held_and_runaway_directions(stop, least, runs_away):
    axes, units = stats.ortho_group.rvs(3, random_state=0), np.array([0.01, 3, 20])
    information = axes @ np.diag([least, 2, 7]) @ axes.T / np.outer(units, units)
    optima = Optima(np.ones((2, 3)), np.array([0, -8.0]), np.array([np.eye(3), information]), np.full(2, stop), [1, 9])
    found, held = classify(optima, 1, units), units[:, None] * axes / np.sqrt([abs(least), 2, 7])
    held = held[:, int(runs_away) :]
    assert (found.converged, found.value, found.iterations) == (not runs_away, -8, 9)
    assert found.covariance_factor @ found.covariance_factor.T == pytest.approx(held @ held.T)
    along = axes.T / units
    assert is_runaway(along @ found.covariance_factor, along @ found.runaway).tolist() == [runs_away, False, False]
    assert np.isfinite(found.runaway).all()


@pytest.mark.parametrize("sample", [14, 39])
def test_rounding_error_far_along_a_ridge_does_not_pass_for_a_top(sample):
    """The profile rises all the way to alpha = ∞. At e^26 its derivatives say that it has an error of 3."""
    drawn = Design("hard family", 4101, 0)
    columns, _, options = drawn.sample(np.random.default_rng([4101, 0, sample]))
    result = fit_of(columns, family="gamma_loglogistic", intervals="small_sample", **options).result
    assert result.outcome == "boundary"
    assert result.coefficients[-1].lower < drawn.shapes[1] < result.coefficients[-1].upper == np.inf


def test_a_family_with_two_light_tails_finds_its_top_on_rows_that_span_23_powers_of_ten():
    case = Case("transmuted_birnbaum_saunders", 3000, False, True, 53)
    columns, problem = case.data(), case.problem()
    x, y = np.column_stack([np.ones(3000), columns["x"], columns["group"]]), columns["y"]

    def cost(point):
        law = stats.fatiguelife(np.exp(point[3]), scale=np.exp(x @ point[:3]))
        return -np.sum(law.logpdf(y) + np.log1p(np.tanh(point[4]) * (1 - 2 * law.cdf(y))))

    best, top = optimize.minimize(cost, [8, -1, -1, 10, -2]), find_maximum(problem.likelihood, problem.intercepts)
    assert top.converged
    assert top.value + problem.likelihood.jacobian[0] == pytest.approx(-best.fun, abs=1e-3)
