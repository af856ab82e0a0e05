"""Families that are typed as expressions."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from models.core.records import Refusal, validated
from models.core.specification import Definition
from models.distributions.catalogue import family_named
from models.distributions.expressions import compiled, read_expression
from models.numerics.jets import Jet, constants, variables
from models.numerics.values import Exp, Given, slope_of
from tests.statistics.entry_points import ENDS, column, fit_of, predicted

BASELINES = {
    "exponential": "1 - exp(-y / scale)",
    "rayleigh": "1 - exp(-z^2)",
    "maxwell": "pgamma(z^2, 1.5)",
    "inverse_exponential": "exp(-log(2) / z)",
    "weibull": "1 - exp(-z^shape)",
    "inverse_weibull": "exp(-log(2) * z^-shape)",
    "gamma": "pgamma(shape * z, shape)",
    "lognormal": "pnorm(log(z) / sigma)",
    "loglogistic": "z^shape / (1 + z^shape)",
    "birnbaum_saunders": "pnorm((sqrt(z) - 1 / sqrt(z)) / shape)",
    "gompertz": "1 - exp(-shape * (exp(z) - 1))",
    "lomax": "1 - (1 + z)^-shape",
    "inverse_lomax": "(1 + 1 / z)^-shape",
    "burr": "1 - (1 + z^shape)^-tail",
}
GENERATORS = {
    "gamma": "pgamma(-log(S), alpha)",
    "beta": "pbeta(G, a, b)",
    "odd_loglogistic": "G^alpha / (G^alpha + S^alpha)",
    "transmuted": "(1 + lambda) * G - lambda * G^2",
    "alpha_power": "(alpha^G - 1) / (alpha - 1)",
    "exponentiated": "G^alpha",
    "kumaraswamy": "1 - (1 - G^a)^b",
    "marshall_olkin": "G / (G + alpha * (1 - G))",
    "topp_leone": "(1 - S^2)^alpha",
    "lindley": "1 - (1 - theta * log(S) / (1 + theta)) * S^theta",
}
TYPED = BASELINES | {f"{name}_exponential": cdf for name, cdf in GENERATORS.items()}
CENSORED = {"type": "right", "event": "event"}


def typed(name):
    family = family_named(name)
    shapes = {shape.name: shape.link.name for shape in family.shapes}
    return {"name": "mine", "cdf": TYPED[name], "shapes": shapes, "baseline": family.baseline}


def sample(rows=150):
    rng = np.random.default_rng(4)
    y = np.exp(0.5 * (x := rng.normal(size=rows))) * rng.gamma(2, size=rows)
    return {"y": np.minimum(y, 4), "event": 1.0 * (y < 4), "x": x}


@pytest.mark.parametrize("name", TYPED)
def test_a_typed_family_has_the_built_in_laws_values_and_slopes_far_into_both_tails(name):
    own, built_in = family_named(Definition(**typed(name))), family_named(name)
    shapes = np.random.default_rng(1).uniform(-2.5, 2.5, (len(own.shapes), 12, 1))
    t, *shapes = variables([np.array([[-9, -3, -0.5, 0.2, 1, 2, 3.5]]), *shapes])
    for part in ("log_density", "log_cdf", "log_survival"):
        found, expected = (getattr(each.standard_law(t, shapes), part) for each in (own, built_in))
        is_usable = np.abs(expected.value) < 1e5
        for k, slope in {None: expected.value, **expected.first}.items():
            gap = (found.value if k is None else found.first[k]) - slope
            assert np.all(np.abs(gap) < 1e-6 * (1 + np.abs(slope)), where=is_usable), (part, k)


@pytest.mark.parametrize("name", TYPED)
def test_a_typed_family_gives_the_built_in_fit(name):
    own, built_in = (fit_of(sample(), family=each, censoring=CENSORED).result for each in (typed(name), name))
    assert (own.outcome, own.loglik) == (built_in.outcome, pytest.approx(built_in.loglik, abs=1e-3))
    assert own.coefficients[1].estimate == pytest.approx(built_in.coefficients[1].estimate, abs=1e-4)


def test_a_typed_family_gives_the_built_in_intervals_and_predictions():
    fits = [fit_of(sample(25), family=each, intervals="small_sample") for each in (typed("weibull"), "weibull")]
    for end in ENDS:
        assert column(fits[0].result.coefficients, end) == pytest.approx(column(fits[1].result.coefficients, end))
    asked = {"kind": "mean"}, {"kind": "quantile", "p": 0.99}, {"kind": "interval"}
    own, built_in = (predicted(each.model, {"x": np.array([0.5])}, *asked).values for each in fits)
    assert own == pytest.approx(built_in, rel=1e-5)


@pytest.mark.parametrize(
    ("cdf", "shapes", "code", "words"),
    [
        ("0.5 * (1 - exp(-z))", "", "invalid_family", "to 0.5"),
        ("exp(-z)", "", "invalid_family", "It falls"),
        ("(z > 1) * (1 - exp(-z))", "", "invalid_family", "jumps at z = 1"),
        ("pmin(z, 1)^a", "a", "invalid_family", "flat beyond z = 1"),
        ("1 - exp(-a * z)", "a", "not_identifiable", "'scale', 'a' do the same work"),
        ("1 - exp(-z^(a * b))", "ab", "not_identifiable", "'a', 'b' do the same work"),
        ("1 - exp(-z)", "a", "not_identifiable", "'a' has no effect"),
        ("1 - exp(-z^k)", "", "invalid_family", "has 'k'"),
        ("1 - exp(-2 z)", "", "invalid_family", "cannot be read"),
        ("__import__('os')", "", "invalid_family", "cannot"),
        ("1 - exp(-z)" + " + 0" * 110 + " * z" * 110, "", None, "at most"),
        ("(" * 200 + "z" + ")" * 200, "", None, "deep"),
    ],
)
def test_what_is_no_family_is_refused_with_the_place_where_it_fails(cdf, shapes, code, words):
    with pytest.raises(Refusal) as refused:
        family_named(validated(Definition, {"name": "mine", "cdf": cdf, "shapes": dict.fromkeys(shapes, "log")}))
    assert words in refused.value.detail
    assert code in (None, refused.value.code)


def test_an_expression_that_cancels_gives_the_right_maximum_or_says_that_it_cannot():
    columns = {"y": np.append(np.random.default_rng(0).exponential(size=400), 60)}
    options = {"formula": "y ~ 1"}
    kept = fit_of(columns, family={"name": "mine", "cdf": "1 - exp(-z)"}, **options).result
    assert kept.loglik == pytest.approx(stats.expon.logpdf(columns["y"], scale=columns["y"].mean()).sum())
    with pytest.raises(Refusal, match="its digits cancel"):
        fit_of(columns, family={"name": "mine", "survival": "cosh(z) - sinh(z)"}, **options)
    columns["y"][-1] = 1e23
    with pytest.raises(Refusal, match="loses its digits in row 401"):
        fit_of(columns, family={"name": "mine", "survival": "1 / (1 + z) + log(z) / 1e9 - log(z) / 1e9"}, **options)


EXPRESSIONS = st.recursive(
    st.sampled_from(["z", "z", "a", "1", "2", "0.3"]),
    lambda own: (
        st.builds("({} {} {})".format, own, st.sampled_from("+-*/^"), own)
        | st.builds("{}({})".format, st.sampled_from(["exp", "log", "sqrt", "-", "sin", "tanh", "atan", "erf"]), own)
    ),
    max_leaves=7,
)


def with_mpmath(node, known):
    if not hasattr(node, "function"):
        return known[node.name] if hasattr(node, "name") else mpmath.mpf(node.value)
    parts = [with_mpmath(own, known) for own in node.arguments]
    operations = {"(": mpmath.mpf, "-": mpmath.fneg, "*": mpmath.fmul, "/": mpmath.fdiv, "^": mpmath.power}
    found = (
        sum(parts)
        if node.function == "+"
        else (operations.get(node.function) or getattr(mpmath, node.function))(*parts)
    )
    if isinstance(found, mpmath.mpc) or not 1e-6 < abs(found) < 1e4 or (node.function == "^" and parts[0] < 0):
        raise ArithmeticError
    return found


@settings(max_examples=1500)
@given(EXPRESSIONS, st.sampled_from([0.13, 0.8, 1.7, 4.1]), st.sampled_from([0.4, 2.6]))
def test_any_expression_has_the_value_sign_and_slope_that_mpmath_gives(text, z, a):
    tree = read_expression(text, ["z", "a"])[0]
    t, log_a = constants([np.log([z]), np.log([a])])
    value = compiled(tree)({"z": Exp(Given(t, lambda: Jet(0.0))), "a": Exp(Given(log_a))})
    try:
        with mpmath.workdps(30):
            expected = float(with_mpmath(tree, {"z": mpmath.mpf(z), "a": mpmath.mpf(a)}))
            slope = float(mpmath.diff(lambda t: with_mpmath(tree, {"z": z * mpmath.exp(t), "a": mpmath.mpf(a)}), 0))
    except ArithmeticError:
        return
    assert [value.plain.value, value.sign * np.exp(value.size.value)] == pytest.approx([expected] * 2, rel=1e-8)
    assert slope_of(value).plain.value == pytest.approx(slope, rel=1e-7, abs=1e-8)


@settings(max_examples=250)
@given(EXPRESSIONS, st.sampled_from(["cdf", "survival", "cumulative_hazard"]))
def test_any_expression_is_refused_or_is_a_distribution(text, written):
    try:
        family = family_named(Definition(name="mine", shapes={"a": "log"} if "a" in text else {}, **{written: text}))
    except Refusal as refusal:
        codes = {refusal.code}
    else:
        laws = [
            family.standard_law(Jet(np.linspace(-3, 3, 50)), constants([np.array([own])])[: len(family.shapes)])
            for own in (0.37, -0.41)
        ]
        assert any((np.diff(law.log_cdf.value) >= -1e-9).all() for law in laws)
        codes = set()
    assert codes <= {"invalid_family", "not_identifiable"}


def test_the_new_built_in_families_have_the_densities_of_their_sources():
    y, (sigma, nu, tau) = np.array([0.2, 0.9, 1.4, 6]), (0.4, -0.7, 5)
    score, bound = (y**nu - 1) / (nu * sigma), 1 / (sigma * abs(nu))
    expected = {
        "box_cox_normal": ([np.log(sigma), nu], y ** (nu - 1) / sigma * stats.norm.pdf(score) / stats.norm.cdf(bound)),
        "box_cox_t": (
            [np.log(sigma), nu, np.log(tau)],
            y ** (nu - 1) / sigma * stats.t.pdf(score, tau) / stats.t.cdf(bound, tau),
        ),
        "gb2": (np.log([2, 0.7, 3]), 2 * y * stats.betaprime.pdf(y**2, 0.7, 3)),
        "lindley": ([], (1 + y) * np.exp(-y) / 2),
    }
    for name, (shapes, density) in expected.items():
        law = family_named(name).law(np.log(y), constants(np.array([0, *shapes])[:, None]))
        assert np.exp(law.log_density.value) / y == pytest.approx(density, rel=1e-10), name


def test_a_name_is_found_in_any_case_and_by_its_synonym():
    found = [fit_of(sample(), family=name).model.family.name for name in ("WeiBull", "fisk", "Frechet")]
    assert found == ["weibull", "loglogistic", "inverse_weibull"]
