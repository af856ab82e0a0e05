"""A user's own family must be a distribution at its fit, and keep its digits at every row."""

import numpy as np

from models.core.arrays import Array
from models.core.records import Refusal, in_rows, quoted
from models.distributions.defined import Defined
from models.distributions.family import ZERO
from models.distributions.probing import loses_digits, require_sound
from models.likelihood.problem import Problem
from models.numerics.jets import constants

_ROWS = 20_000


def require_precise(problem: Problem, coefficients: Array) -> None:
    if not isinstance(family := problem.family.base, Defined) or family.raw is None:
        return
    predictors = problem.likelihood.predictors(coefficients[None])[: len(family.parameters)]
    shapes = [own.value for own in family.relative_shapes(constants(predictors))]
    for row in {int(pick(own)) for own in shapes for pick in (np.argmin, np.argmax)}:
        require_sound(family.raw, family, [own[0, [row % own.size]] for own in shapes])
    rows = problem.likelihood.observations
    limits = () if rows.floor is None or rows.ceiling is None else (rows.floor, rows.ceiling)
    for logs in (*rows.ends[: 1 + (rows.upper is not None)], *limits):
        logs = (
            np.log(np.exp(logs) - problem.likelihood.predictors(coefficients[None])[-1])
            if problem.spec.threshold
            else logs
        )
        extremes = np.argsort(np.where(logs > ZERO, logs - predictors[0], np.inf)[0])[
            : np.count_nonzero(np.abs(logs) < -ZERO)
        ]
        some = np.unique(np.concatenate([extremes[:_ROWS], extremes[-_ROWS:]]))
        own = [each if each.size == 1 else each[:, some] for each in predictors]
        if len(some) and (is_lost := loses_digits(family, logs[:, some], own)[0]).any():
            raise Refusal(
                "precision_lost",
                f"At its best fit, the expression of {quoted(family.name)} loses its digits in "
                f"{in_rows(problem.table.rows[some[is_lost]])}, so that fit cannot be trusted. Write it without a "
                "difference of nearly equal terms, perhaps as a `survival` or a `cumulative_hazard`.",
            )
