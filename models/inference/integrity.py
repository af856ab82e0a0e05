"""Check a model that comes from outside, so that it can predict as surely as one fitted here."""

from math import isfinite, prod

import numpy as np

from models.core.arrays import quietly
from models.core.records import Refusal
from models.core.specification import Limits
from models.distributions.catalogue import family_of
from models.formula.bases import BASES, MAX_DEGREE, MAX_SPLINE_COLUMNS
from models.formula.functions import FACTORS, MADE_FACTORS, check, is_smooth
from models.formula.plan import Plan, Variable
from models.formula.smooths import ranges, roughness, smooth_columns
from models.formula.syntax import PI, Call, Expression, Name, children, columns_in, label, operands, parse
from models.inference.levels import RandomEffects
from models.inference.model import Model
from models.inference.results import FitResult


def check_model(model: Model, result: FitResult, limits: Limits) -> None:
    _check_alone(model, limits)
    for rival in model.rivals:
        _check_alone(rival.model, limits)
        _require(set(rival.model.inputs) <= set(model.inputs), "a rival needs a column that it does not")
    reported = [(each.parameter, each.term) for each in result.coefficients]
    _require(reported == model.labels, "its result does not list the coefficients of its plans")
    counts = [result.n, result.n_dropped, result.n_parameters, result.iterations, result.total or 0]
    counts += [test.df for test in result.term_tests] + [result.sampler.draws if result.sampler else 0]
    counts += [number for note in result.notes for number in (note.count or 0, *(note.rows or ()))]
    _require(result.n and all(0 <= count < 2**63 for count in counts), "its result has a count that is out of range")


def _check_alone(model: Model, limits: Limits) -> None:
    knots = len(family_of(model.spec).knots)
    _require(len(set(model.knots)) == knots and model.knots == sorted(set(model.knots)), "its knots must rise")
    _require(len(model.plans) == len(model.family.parameters), "it needs a plan for each of its family's parameters")
    _require(
        0 < len(model.coefficients) <= limits.max_coefficients,
        f"it must have from 1 to {limits.max_coefficients} coefficients",
    )
    _require(parse(model.spec.formula)[0] is not None, "its formula has no response")
    for student in (model.student, model.residual_student):
        _require(
            student.inflation > 0 and (student.df is None or student.df > 0), "its degrees of freedom must be positive"
        )
    for plan in model.every_plan:
        _check_plan(plan)
    if model.random:
        _check_random(model, model.random)
    numeric = {
        name for plan in model.plans for v in plan.variables if not v.levels for name in columns_in(v.expression)
    }
    _require(model.extent is None or set(model.extent.covariates) <= numeric, "it has the range of a column it lacks")


def _check_random(model: Model, random: RandomEffects) -> None:
    parameters = sorted({block.parameter for block in random.blocks})
    _require(
        [own.parameter for own in random.deviations] == parameters and parameters[-1] < len(model.plans),
        "its random effects are on a parameter that it lacks",
    )
    axes = {len(own.root) for own in random.deviations}
    is_plain = model.widening and not (model.draws or model.profiled)
    _require(is_plain and axes == {len(model.root[0])}, "its random effects do not match its covariance")
    _require(
        all((own.df or 1) >= 1 and own.inflation > 0 for own in (random.known, random.new)),
        "its degrees of freedom must be positive",
    )
    for block in random.blocks:
        others = [len(random.blocks[k].names) if k < len(random.blocks) else None for k, _ in block.overlaps]
        found = [own.shape for own in (block.slopes, *(overlap for _, overlap in block.overlaps))]
        expected = [(*block.estimates.shape, width) for width in (model.plans[block.parameter].width, *others)]
        _require(found == expected, "the arrays of a random effect do not match its coefficients")


def _require(holds: object, what: str) -> None:
    if not holds:
        raise Refusal("invalid_model", f"This is not a model as skewfit exports it: {what}.")


def _check_plan(plan: Plan) -> None:
    for node in (*plan.offsets, *(variable.expression for variable in plan.variables)):
        _check_expression(node)
        _require(label(parse(f"~{label(node, backticks=True)}")[1]) == label(node), "an expression is malformed")
    for node in plan.offsets:
        check(node, outermost=False)
    for variable in plan.variables:
        check(variable.expression)
        _check_variable(variable)
    for term in plan.terms:
        known = all(0 <= index < len(plan.variables) for index in term.variables)
        _require(
            known and 0 < len(set(term.variables)) == len(term.variables) == len(term.all_levels),
            "a term names variables that it lacks",
        )
        width = prod(
            len(plan.variables[index].names(whole))
            for index, whole in zip(term.variables, term.all_levels, strict=True)
        )
        _require(0 < term.width in (width, width - 1), "a term has the wrong number of columns")
    _require(len(plan.spans) == len(plan.terms), "a term is repeated")


def _check_variable(variable: Variable) -> None:
    node, levels = variable.expression, variable.levels
    is_factor = isinstance(node, Call) and node.function in (*FACTORS, *MADE_FACTORS)
    if levels or is_factor:
        _require(
            (is_factor or isinstance(node, Name)) and 2 <= len(set(levels)) == len(levels),
            "a factor needs distinct levels",
        )
    _require(
        variable.width == (_learned_width(node) if isinstance(node, Call) else 1), "a variable has the wrong width"
    )


def _check_expression(node: Expression) -> None:
    if isinstance(node, Call) and node != PI:
        arity = {"*": 2, "/": 2, "^": 2}.get(node.function, len(node.arguments))
        _require(
            node.arguments and len(node.arguments) == arity and _learned_width(node), "a function lacks what it learned"
        )
    for child in children(node):
        _check_expression(child)


def _learned_width(node: Call) -> int:
    """How many columns a function makes, or 0 if what it learned is not sound."""
    if is_smooth(node):
        return _smooth_width(node)
    learned = node.learned
    if not all(len(values) <= MAX_SPLINE_COLUMNS and all(map(isfinite, values)) for values in learned.values()):
        return 0
    match node.function, learned:
        case "center" | "scale", {"centre": [_], "unit": [_]}:
            return 1
        case "poly", {"powers": powers}:
            return len(powers)
        case "poly", {"centres": centres, "norms": norms} if len(norms) == len(centres) + 1 and all(norms):
            return len(centres)
        case "bs" | "ns", {"knots": knots, "range": [low, high]} if sorted({low, *knots, high}) == [low, *knots, high]:
            degree = [1] if node.function == "ns" else learned.get("degree", [])
            return len(knots) + int(degree[0]) if len(degree) == 1 and 1 <= degree[0] <= MAX_DEGREE else 0
    return int(node.function not in BASES and not learned)


def _smooth_width(node: Call) -> int:
    """By trying it, since it has many parts that must fit together."""
    learned = node.learned
    if (
        not all(all(map(isfinite, values)) for values in learned.values())
        or max(learned.get("waves") or [0]) > MAX_SPLINE_COLUMNS
    ):
        return 0
    try:
        with quietly():
            columns = smooth_columns([np.zeros(1)] * len(operands(node)), learned)
        is_sound = np.isfinite(columns).all() and ("period" in learned or len(ranges(learned)) == len(operands(node)))
        return len(columns) if is_sound and len(columns) == roughness(learned).shape[1] else 0
    except (ValueError, LookupError):
        return 0
