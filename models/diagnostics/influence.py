"""What leaving out each row does to the fit."""

from typing import Any, Literal

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.core.progress import Progress
from models.core.records import Note, row_notes
from models.diagnostics.analysis import Analysis, Answer, Findings
from models.inference.fitted import Fitted
from models.likelihood.likelihood import Likelihood
from models.optimise.refits import batches

_EXACT_WORK = 10_000_000
"""Rows times refits. Up to 3,162 rows, every one is refitted."""
_FEWEST_EXACT = 20
_MOST_CHANGES = 50_000_000
_LISTED = 20


class InfluenceResult(Findings):
    """`columns` has both distances, and each coefficient's change as `change:PARAMETER:TERM`."""

    kind: Literal["influence"] = "influence"
    threshold: float
    """The generalised Cook distance past which a row is worth a look: 4 k / n, and at least 1/4."""
    worth_a_look: list[int]
    """Up to 20 such rows, most influential first."""


class Influence(Analysis):
    kind: Literal["influence"]

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        problem, likelihood, rows = fitted.problem, fitted.likelihood, fitted.problem.table.rows
        count, width = len(likelihood), likelihood.width
        # A frequency stands for repeated rows, of which one is left out.
        removed = np.ones(count) if problem.has_frequencies else likelihood.observations.case_weights[0]
        cook, identified = np.empty(count), _leaves_full_rank(likelihood, removed)
        changes = np.empty((width, count if count * width <= _MOST_CHANGES else 0))
        for span, part in likelihood.parts:
            steps = _one_step(fitted, part, removed[span])
            cook[span] = np.einsum("ij,ij->j", steps, steps)
            if changes.size:
                changes[:, span] = problem.transform @ fitted.covariance_factor @ steps
        distance, exact = cook.copy(), np.zeros(count, dtype=bool)
        chosen = _most_influential(np.where(identified, np.nan_to_num(cook, nan=np.inf), -1))
        chosen, top = chosen[identified[chosen]], likelihood.values(fitted.coefficients[None])[0]
        for batch in batches(len(chosen), likelihood) if len(chosen) else ():
            some = chosen[batch]
            found, identified[some] = _without(fitted, some, removed[some])
            change = (found - fitted.coefficients) @ problem.transform.T
            cook[some], distance[some], exact[some] = (
                _cook(fitted, change),
                2 * (top - likelihood.values(found)),
                True,
            )
            if changes.size:
                changes[:, some] = change.T
            progress(batch.stop / len(chosen))

        cook[~identified] = distance[~identified] = changes[fitted.runs_away] = np.nan
        changes[:, ~identified[: changes.shape[1]]] = np.nan
        threshold = max(4 * width / problem.n, 0.25)
        notable = np.flatnonzero(~(cook <= threshold))
        notable = notable[np.argsort(-np.nan_to_num(cook[notable], nan=np.inf))]
        table: dict[str, Any] = {"row": rows, "generalized_cook": cook, "likelihood_distance": distance}
        table |= {"exact": exact, "identified": identified}
        message = "Without one of these rows, some coefficient has no finite estimate, so the row has no distance."
        notes = row_notes("unidentified", message, rows[~identified])
        if changes.size:
            table |= {f"change:{p}:{term}": line for (p, term), line in zip(fitted.model.labels, changes, strict=True)}
        else:
            notes.append(
                Note(code="changes_left_out", message="There are too many rows times coefficients to list each change.")
            )
        return Answer(
            InfluenceResult(threshold=threshold, worth_a_look=rows[notable[:_LISTED]].tolist(), notes=notes), table
        )


def _leaves_full_rank(likelihood: Likelihood, removed: Array) -> Mask:
    """A row of leverage 1 is all that some coefficient rests on."""
    found = np.ones(len(likelihood), dtype=bool)
    for index, design in enumerate(likelihood.designs):
        if design.constant is None and design.width:
            gram = sum(part.designs[index].gram(part.observations.case_weights)[0] for _, part in likelihood.parts)
            inverse_root = np.linalg.inv(np.linalg.cholesky(gram))
            for span, part in likelihood.parts:
                lines = part.designs[index].times(inverse_root)
                found[span] &= np.einsum("ij,ij->j", lines, lines) * removed[span] < 1 - 1e-9
    return found


def _one_step(fitted: Fitted, part: Likelihood, removed: Array) -> Array:
    """One Newton step without each row, along the columns of the fit's root, by Woodbury's identity."""
    rows, count = part.rows(fitted.coefficients[None]), len(part.designs)
    shape = fitted.covariance_factor.shape[1], len(part)
    reach = np.array(
        [
            np.broadcast_to(d.times(fitted.covariance_factor[s].T), shape)
            for d, s in zip(part.designs, part.spans, strict=True)
        ]
    )
    curvature = np.array([[rows.second[min(i, j), max(i, j)][0] for j in range(count)] for i in range(count)])
    system = np.einsum("ijn,jkn->ikn", curvature * removed, np.einsum("jrn,krn->jkn", reach, reach))
    system += (1 + 1e-12) * np.eye(count)[..., None]
    slopes = np.array([rows.first[i][0] for i in range(count)]) * removed
    pull = np.linalg.solve(system.transpose(2, 0, 1), slopes.T[..., None])[..., 0]
    steps: Array = -np.einsum("irn,ni->rn", reach, pull)
    return steps


def _most_influential(cook: Array) -> Integers:
    wanted = max(_FEWEST_EXACT, _EXACT_WORK // len(cook))
    return np.arange(len(cook)) if wanted >= len(cook) else np.argpartition(-cook, wanted)[:wanted]


def _without(fitted: Fitted, rows: Integers, removed: Array) -> tuple[Array, Mask]:
    """The exact refits, and whether each has a maximum of the same kind as the fit's."""
    likelihood = fitted.likelihood
    weights = np.tile(likelihood.observations.case_weights, (len(rows), 1))
    weights[np.arange(len(rows)), rows] -= removed
    steps = _one_step(fitted, likelihood.take(rows), removed)
    trusted = (np.einsum("ij,ij->j", steps, steps) < 9) & (not fitted.runs_away.any())
    starts = fitted.coefficients + (fitted.covariance_factor @ np.where(trusted, steps, 0)).T
    refits = fitted.refitter.climb(likelihood.weighted(weights), starts, precision=1e-7)
    return refits.coefficients, refits.reached if fitted.runs_away.any() else refits.converged


def _cook(fitted: Fitted, changes: Array) -> Array:
    """Over the coefficients that do not run away, which as a rule is all of them."""
    covariance_factor = (fitted.problem.transform @ fitted.covariance_factor)[~fitted.runs_away]
    sizes = np.sqrt(np.vecdot(covariance_factor, covariance_factor))
    steps = (changes[:, ~fitted.runs_away] / sizes) @ np.linalg.pinv(covariance_factor / sizes[:, None]).T
    cook: Array = np.vecdot(steps, steps)
    return cook
