"""Draws of a model's coefficients."""

import numpy as np

from models.core.arrays import Array
from models.core.records import Note, not_applicable
from models.inference.expansion import Expansion
from models.inference.model import Model
from models.inference.widening import Widened


def coefficient_draws(model: Model, count: int, rng: np.random.Generator) -> Array:
    """From its posterior, or else in opposite pairs from the normal law that is nearest to its intervals."""
    if model.draws:
        return np.asarray(rng.choice(model.posterior, count))
    uncertainty, centre = model.stored_uncertainty, model.estimate + (model.widening.shift if model.widening else 0)
    factor = uncertainty.robust.covariance_factor if isinstance(uncertainty, Widened) else model.covariance_factor
    moves = rng.normal(size=(-(-count // 2), factor.shape[1])) @ factor.T
    return np.asarray(
        (uncertainty.centre if isinstance(uncertainty, Expansion) else centre) + np.vstack([moves, -moves])[:count]
    )


def drawn_columns(model: Model, count: int, seed: int) -> tuple[dict[str, Array], list[Note]]:
    """For use elsewhere, each under its parameter and term."""
    if model.spec.is_lasso or model.at_boundary or (model.widening and any(model.widening.unsupported)):
        cause = (
            "is a lasso"
            if model.spec.is_lasso
            else "is at a boundary"
            if model.at_boundary
            else "rests on one row or cluster"
        )
        raise not_applicable(f"The fit {cause}, so some of its coefficients have no spread to draw from.")
    draws = coefficient_draws(model, count, np.random.default_rng(seed))
    message = "The fit rests on few events, and normal draws are too narrow for it. Its own intervals are not."
    columns = {f"{parameter}: {term}": own for (parameter, term), own in zip(model.labels, draws.T, strict=True)}
    return columns, [Note(code="few_events", message=message)] * bool(model.may_need_rows)
