import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.local import RIGHT
from models.core.records import Refusal
from models.core.table import Categorical, Table
from models.prediction.effects import EffectsSpec, averaged_effects
from models.prediction.ratios import ratios
from models.prediction.score import score, scoring_formulas
from tests.conftest import R
from tests.statistics.entry_points import codes, estimates, fit_of, predicted

KINDS = [{"kind": kind} for kind in ("scale", "median", "mean", "variance")] + [{"kind": "quantile", "p": 0.9}]
KINDS += [
    {"kind": kind, "at": 4} for kind in ("pdf", "cdf", "survival", "hazard", "cumulative_hazard", "restricted_mean")
]
ROW = {"x": np.array([0.5]), "g": Categorical(np.array([0]), ("b",))}


def by_scipy(coefficients, kind, p=0.5, at=None, given=0):
    """The same quantity from SciPy's Weibull, whose shape follows x."""
    intercept, slope, level, shape_slope = coefficients
    scale, shape = np.exp(intercept + 0.5 * slope), np.exp(level + 0.5 * shape_slope)
    law = stats.truncweibull_min(shape, given / scale, 60, scale=scale)

    def integral(function, end=40):
        return integrate.quad(function, given, end, epsabs=1e-13)[0]

    return {
        "scale": lambda: scale,
        "median": lambda: law.ppf(p),
        "quantile": lambda: law.ppf(p),
        "mean": lambda: given + integral(law.sf),
        "variance": lambda: integral(lambda y: 2 * (y - given) * law.sf(y)) - integral(law.sf) ** 2,
        "pdf": lambda: law.pdf(at),
        "cdf": lambda: law.cdf(at),
        "survival": lambda: law.sf(at),
        "hazard": lambda: law.pdf(at) / law.sf(at),
        "cumulative_hazard": lambda: -law.logsf(at),
        "restricted_mean": lambda: given + integral(law.sf, at),
    }[kind]()


@pytest.mark.parametrize("quantity", KINDS + [kind | {"given": 2.5} for kind in KINDS[1:]], ids=str)
def test_each_kind_and_its_delta_interval(columns, quantity):
    own = fit_of(columns, formula="y ~ x", family="weibull", shape_formulas={"shape": "~ x"})
    to_working = {"survival": lambda s: np.log(-np.log(s)), "cdf": lambda f: np.log(-np.log1p(-f))}.get(
        quantity["kind"], np.log
    )

    def working(step):
        return to_working(by_scipy(estimates(own) + step, **quantity))

    slopes = np.array([working(step) - working(-step) for step in 1e-5 * np.eye(4)]) / 2e-5
    margin = stats.norm.ppf(0.975) * np.sqrt(slopes @ own.result.covariance @ slopes)
    estimate, lower, upper = predicted(own.model, ROW, quantity).values.ravel()
    assert lower < estimate < upper
    assert sorted(to_working(np.array([estimate, lower, upper]))) == pytest.approx(
        working(0) + margin * np.array([-1, 0, 1]), abs=1e-5
    )


def test_a_quantile_agrees_with_survreg(columns):
    model = fit_of(columns, formula="y ~ x + g", family="weibull", censoring=RIGHT).model
    assert predicted(model, ROW, {"kind": "quantile", "p": 0.1}).values.ravel() == pytest.approx(
        R["quantile"], rel=1e-5
    )


def test_an_exponential_forgets_what_it_has_passed(columns):
    model = fit_of(columns, formula="y ~ x", family="exponential").model
    asked = [{"kind": kind} | extra for kind in ("mean", "median") for extra in ({}, {"given": 900, "remaining": True})]
    values = predicted(model, ROW, *asked).values
    assert values[1::2] == pytest.approx(values[::2], rel=1e-6)


def test_a_row_is_the_same_alone_and_a_missing_value_is_a_null(columns):
    model = fit_of(columns, formula="y ~ bs(u, 4) * h + scale(x)", family="gamma_maxwell").model
    asked = [*KINDS, {"kind": "interval"}]
    columns["x"] = np.where(np.arange(120) == 1, np.nan, columns["x"])
    together = predicted(model, columns, *asked)
    alone = predicted(model, {name: column[5:6] for name, column in columns.items()}, *asked)
    assert alone.values[..., 0] == pytest.approx(together.values[..., 5], rel=1e-9)
    assert (np.isnan(together.values[..., 1]).all(), together.notes[0].rows) == (True, [2])


@pytest.mark.parametrize("spline", ["bs(u, 5)", "ns(u, 3)"])
def test_a_spline_goes_on_straight_with_a_note(columns, spline):
    model = fit_of(columns, formula=f"y ~ {spline}", family="weibull").model
    found = predicted(model, {"u": np.array([5.0, 10, 20, 30])}, {"kind": "scale"})
    assert np.diff(np.log(found.values[0, 0, 1:]), 2) == pytest.approx(0, abs=1e-9)
    assert (found.notes[0].code, found.notes[0].rows) == ("extrapolation", [2, 3, 4])


def test_what_does_not_exist_is_null_with_a_note(columns):
    found = predicted(fit_of(columns, formula="y ~ x", family="inverse_exponential").model, ROW, {"kind": "mean"})
    assert (np.isnan(found.values).all(), found.notes[0].code) == (True, "moment_does_not_exist")
    columns["event"] = (columns["g"].codes != 2) * 1.0
    model = fit_of(columns, formula="y ~ g", family="weibull", censoring=RIGHT).model
    found = predicted(model, {"g": Categorical(np.arange(3), ("a", "b", "c"))}, {"kind": "median"})
    assert (np.isnan(found.values[0, 1]).tolist(), found.notes[0].rows) == ([False, False, True], [3])
    with pytest.raises(Refusal, match="'d'"):
        predicted(model, {"g": Categorical(np.arange(1), ("d",))}, {"kind": "median"})


def test_scores_have_their_closed_forms(columns):
    own = fit_of(columns, formula="y ~ x", family="lognormal")
    found = score(own.model, scoring_formulas(own.model, columns), Table.of(columns))
    intercept, slope, log_sigma = estimates(own)
    y, mu, sigma, cdf = columns["y"], intercept + slope * columns["x"], np.exp(log_sigma), stats.norm.cdf
    z = (np.log(y) - mu) / sigma  # Baran and Lerch's formula.
    crps = y * (2 * cdf(z) - 1) - 2 * np.exp(mu + sigma**2 / 2) * (cdf(z - sigma) + cdf(sigma / np.sqrt(2)) - 1)
    assert (found.log_score, found.crps) == pytest.approx((own.result.loglik / 120, crps.mean()), rel=1e-6)
    assert found.mse == pytest.approx(np.mean((y - np.exp(mu)) ** 2))


def test_a_contrast_of_a_main_effect_is_its_ratio(columns):
    own = fit_of(columns, formula="y ~ x + g + log(u)", family="weibull")
    spec = EffectsSpec(along={"column": "x"}, contrasts=[{"column": "g", "from": "a", "to": "b"}])
    curve, (contrast,), _ = averaged_effects(own.model, Table.of(columns), np.ones(120), spec)
    _, level, _, logged = ratios(own.model, own.result.coefficients, Table.of(columns))
    assert (contrast.ratio.estimate, contrast.ratio.lower) == pytest.approx((level.ratio, level.lower))
    assert np.polyfit(curve.values, np.log(curve.estimate), 1)[0] == pytest.approx(estimates(own)[1])
    assert level.reading.startswith(f"Where g is b, against a, y is {level.ratio - 1:.0%} higher")
    assert logged.reading.startswith("For each doubling of u")


def test_a_score_fills_in_no_censored_row_and_respects_truncation(columns):
    def scored(columns, **options):
        model = fit_of(columns, formula="y ~ 1", family="exponential", **options).model
        return score(model, scoring_formulas(model, columns), Table.of(columns))

    censored = scored(columns, censoring={"type": "left", "event": "event"})
    assert np.isnan([censored.crps, censored.coverage]).all()
    late = {"y": 9 + np.random.default_rng(0).exponential(size=1000), "entry": np.full(1000, 9.0)}
    assert scored(late, truncation={"lower": "entry"}).coverage == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("family", "limit"), [("exponential", None), ("rayleigh", 0)])
def test_the_hazard_at_zero_is_its_limit(columns, family, limit):
    model = fit_of(columns, formula="y ~ 1", family=family).model
    hazard = predicted(model, ROW, {"kind": "hazard", "at": 0}).values[0, 0, 0]
    assert hazard == pytest.approx(1 / columns["y"].mean() if limit is None else limit)


def test_a_point_can_come_from_a_column_and_nothing_happens_before_what_is_given(columns):
    own = fit_of(columns, formula="y ~ 1", family="exponential")
    mean, at = np.exp(estimates(own)[0]), np.array([0.0, 1, 5])
    kinds = ("survival", "cdf", "pdf", "restricted_mean")
    found = predicted(own.model, {"t": at}, *({"kind": kind, "at": {"column": "t"}, "given": 2} for kind in kinds))
    law = stats.expon(2, mean)
    expected = np.array([law.sf(at), law.cdf(at), law.pdf(at), np.minimum(at, 2) + mean * law.cdf(at)])
    assert (found.values[:, 0], found.notes) == (pytest.approx(expected), [])
    assert found.values[:, 1:, :2] == pytest.approx(np.stack([expected[:, :2]] * 2, axis=1))
    with pytest.raises(Refusal, match="'t' is negative in row 1"):
        predicted(own.model, {"t": at - 0.5}, {"kind": "cdf", "at": {"column": "t"}})


def test_an_offset_multiplies_a_prediction(columns):
    model = fit_of(columns, formula="y ~ offset(log(u))", family="exponential", level=0.8).model
    ends = 7 * np.mean(columns["y"] / columns["u"]) * np.exp(stats.norm.ppf([0.5, 0.1, 0.9]) / np.sqrt(120))
    assert predicted(model, {"u": np.array([7.0])}, {"kind": "mean"}).values.ravel() == pytest.approx(ends, rel=1e-5)


def test_a_variance_needs_a_lighter_tail_than_a_mean_and_an_overflow_is_named():
    own = fit_of({"y": stats.fisk.ppf(np.linspace(0.02, 0.98, 30), 1.5)}, formula="y ~ 1", family="loglogistic")
    scale, shape = np.exp(estimates(own))
    found = predicted(own.model, ROW, {"kind": "mean"}, {"kind": "variance"})
    assert found.values[:, 0, 0] == pytest.approx([stats.fisk.mean(shape, scale=scale), np.nan], nan_ok=True)
    assert [each.message for each in found.notes] == [
        "The variance does not exist: the upper tail is too heavy. Use the median."
    ]
    model = fit_of({"y": np.array([1.0, 2, 7, 9, 30]), "x": np.arange(5.0)}).model
    notes = predicted(model, {"x": np.array([0, 1e4])}, {"kind": "median"}).notes
    assert (codes(notes), notes[1].rows) == (["extrapolation", "not_finite"], [2])
