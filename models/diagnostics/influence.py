"""What leaving out each row does to the fit: Cook's (1977) distance, and the likelihood distance.

Both are as in Cook and Weisberg (1982), Residuals and Influence in Regression.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.core.progress import Progress
from models.core.records import Note, row_notes
from models.diagnostics.analysis import Analysis, Answer, Findings
from models.inference.fitted import Fitted
from models.inference.information import events
from models.likelihood.likelihood import Likelihood
from models.optimise.refits import batches
from models.prediction.population import extended
from models.prediction.rows import row_blocks

_EXACT_WORK = 10_000_000
"""Rows times refits. Up to 3,162 rows, every one is refitted."""
_LISTED = 20
"""The most rows named in the result. The table has them all."""
_FEWEST_EXACT = 20
"""However long the table, as many rows are refitted as can be listed."""
_MOST_CHANGES = 50_000_000
"""Rows times coefficients: 400 MB of changes."""
_TIMES_AVERAGE, _LEAST_THRESHOLD = 4, 0.25
"""The usual 4 / n rule, for a distance that is not divided by k. A move under half an error is never notable."""
_FULL_LEVERAGE = 1 - 1e-9
"""1, but for rounding."""
_TRUSTED_DISTANCE = 9
"""A one-step estimate that moves by three standard errors or more is no safe start for a refit."""
_PRECISION = 1e-7
"""Tighter than a refit's default, because one row's effect is small."""


class InfluenceResult(Findings):
    """`columns` has both distances, and each coefficient's change as `change:PARAMETER:TERM`."""

    kind: Literal["influence"] = "influence"
    threshold: float
    """The generalised Cook distance past which a row is worth a look: 4 k over the events, and at least 1/4."""
    worth_a_look: list[int]
    """Up to 20 such rows, most influential first."""


class Influence(Analysis):
    kind: Literal["influence"]

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        problem, likelihood, rows = fitted.problem, fitted.likelihood, fitted.problem.table.rows
        count, width = len(likelihood), likelihood.width
        # A frequency stands for repeated rows, of which one is left out.
        removed = np.ones(count) if problem.has_frequencies else likelihood.observations.case_weights[0]
        cook = np.empty(count)
        identified = _leaves_full_rank(likelihood, removed)
        changes = np.empty((width, count if count * width <= _MOST_CHANGES else 0))
        for span, moves, cook[span] in (_in_groups if fitted.model.random else _one_steps)(fitted, removed):
            if changes.size:
                changes[:, span] = moves()
        distance, exact = cook.copy(), np.zeros(count, dtype=bool)
        chosen = _most_influential(np.where(identified, np.nan_to_num(cook, nan=np.inf), -1))
        chosen = chosen[identified[chosen] & (fitted.model.random is None)]
        top = likelihood.values(fitted.coefficients[None])[0]
        for batch in batches(len(chosen), likelihood) if len(chosen) else ():
            some = chosen[batch]
            found, identified[some] = _without(fitted, some, removed[some])
            change = (found - fitted.coefficients) @ problem.transform.T
            cook[some] = _cook(fitted, change)
            distance[some] = 2 * (top - likelihood.values(found))
            exact[some] = True
            if changes.size:
                changes[:, some] = change.T
            progress(batch.stop / len(chosen))

        cook[~identified] = distance[~identified] = changes[fitted.runs_away] = np.nan
        changes[:, ~identified[: changes.shape[1]]] = np.nan
        threshold = max(_TIMES_AVERAGE * problem.n_parameters / events(likelihood.observations), _LEAST_THRESHOLD)
        notable = np.flatnonzero(~(cook <= threshold))
        notable = notable[np.argsort(-np.nan_to_num(cook[notable], nan=np.inf))]
        table: dict[str, Any] = {"row": rows, "generalized_cook": cook, "likelihood_distance": distance}
        table |= {"exact": exact, "identified": identified}
        message = "Without one of these rows, some coefficient has no finite estimate, so the row has no distance."
        notes = row_notes("unidentified", message, rows[~identified])
        if changes.size:
            table |= {f"change:{p}:{term}": own for (p, term), own in zip(fitted.model.labels, changes, strict=True)}
        else:
            notes.append(
                Note(code="changes_left_out", message="There are too many rows times coefficients to list each change.")
            )
        return Answer(
            InfluenceResult(threshold=threshold, worth_a_look=rows[notable[:_LISTED]].tolist(), notes=notes), table
        )


def _one_steps(fitted: Fitted, removed: Array) -> Iterator[tuple[slice, Callable[[], Array], Array]]:
    """For each block of rows: what gives the change in the user's coefficients, and the distances."""
    to_user = fitted.problem.transform @ fitted.covariance_factor
    for span, part in fitted.likelihood.parts:
        steps = _one_step(fitted.coefficients, fitted.covariance_factor, part, removed[span])
        yield span, partial(np.matmul, to_user, steps), np.einsum("ij,ij->j", steps, steps)


def _in_groups(fitted: Fitted, removed: Array) -> Iterator[tuple[slice, Callable[[], Array], Array]]:
    """The same where the effect of a row's group moves with it, as a prediction's errors have it."""
    model, observations = extended(fitted.model, fitted.problem.table), fitted.likelihood.observations
    to_user = np.pad(fitted.model.covariance_factor, ((0, 0), (0, len(model.estimate) - len(fitted.coefficients))))
    for span, rows in row_blocks(model, fitted.problem.table):
        part = Likelihood(rows.designs, rows.offsets, model.family, observations.take(span))
        change = to_user @ _one_step(model.estimate, model.covariance_factor, part, removed[span])
        yield span, change.copy, _cook(fitted, change.T)


def _leaves_full_rank(likelihood: Likelihood, removed: Array) -> Mask:
    """A row of leverage 1 is all that some coefficient rests on."""
    found = np.ones(len(likelihood), dtype=bool)
    for index, design in enumerate(likelihood.designs):
        if design.constant is None and design.width:
            gram = sum(part.designs[index].gram(part.observations.case_weights)[0] for _, part in likelihood.parts)
            own = likelihood.spans[index]
            inverse_factor = np.linalg.inv(np.linalg.cholesky(gram + likelihood.held[own, own]))
            for span, part in likelihood.parts:
                orthonormal = part.designs[index].times(inverse_factor)
                found[span] &= np.einsum("ij,ij->j", orthonormal, orthonormal) * removed[span] < _FULL_LEVERAGE
    return found


def _one_step(coefficients: Array, factor: Array, part: Likelihood, removed: Array) -> Array:
    """One Newton step without each row, by Woodbury's identity: [direction of the covariance factor, row]."""
    rows, count = part.rows(coefficients[None]), len(part.designs)
    shape = factor.shape[1], len(part)
    # In the sums below i, j and k are predictors, r is a direction, and n a row.
    reach = np.array(
        [np.broadcast_to(d.times(factor[s].T), shape) for d, s in zip(part.designs, part.spans, strict=True)]
    )
    none = np.zeros((1, len(part)))  # A zero's probability shares no row with the other parameters.
    curvature = np.array(
        [[rows.second.get((min(i, j), max(i, j)), none)[0] for j in range(count)] for i in range(count)]
    )
    system = np.einsum("ijn,jkn->ikn", curvature * removed, np.einsum("jrn,krn->jkn", reach, reach))
    system += (1 + 1e-12) * np.eye(count)[..., None]
    slopes = np.array([rows.first.get(i, none)[0] for i in range(count)]) * removed
    pull = np.linalg.solve(system.transpose(2, 0, 1), slopes.T[..., None])[..., 0]
    steps: Array = -np.einsum("irn,ni->rn", reach, pull)
    return steps


def _most_influential(cook: Array) -> Integers:
    wanted = max(_FEWEST_EXACT, _EXACT_WORK // len(cook))
    return np.arange(len(cook)) if wanted >= len(cook) else np.argpartition(-cook, wanted)[:wanted]


def _without(fitted: Fitted, rows: Integers, removed: Array) -> tuple[Array, Mask]:
    """The exact refits as [row left out, coefficient], and whether each has a maximum of the same kind as the fit's."""
    likelihood = fitted.likelihood
    weights = np.tile(likelihood.observations.case_weights, (len(rows), 1))
    weights[np.arange(len(rows)), rows] -= removed
    steps = _one_step(fitted.coefficients, fitted.covariance_factor, likelihood.take(rows), removed)
    trusted = (np.einsum("ij,ij->j", steps, steps) < _TRUSTED_DISTANCE) & (not fitted.runs_away.any())
    starts = fitted.coefficients + (fitted.covariance_factor @ np.where(trusted, steps, 0)).T
    refits = fitted.refitter.climb(likelihood.weighted(weights), starts, precision=_PRECISION)
    return refits.coefficients, refits.reached if fitted.runs_away.any() else refits.converged


def _cook(fitted: Fitted, changes: Array) -> Array:
    """The distance of each of `changes` [row left out, coefficient], over the coefficients that do not run away."""
    covariance_factor = (fitted.problem.transform @ fitted.covariance_factor)[~fitted.runs_away]
    sizes = np.sqrt(np.vecdot(covariance_factor, covariance_factor))
    steps = (changes[:, ~fitted.runs_away] / sizes) @ np.linalg.pinv(covariance_factor / sizes[:, None]).T
    cook: Array = np.vecdot(steps, steps)
    return cook
