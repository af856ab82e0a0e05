"""A model with random effects as an ordinary one, for some rows.

A parameter's known effects go in its offset, and their errors in its design: one part follows the coefficients', and
the rest is one more coefficient, a standard normal. For new levels the family is a mixture, whose deviation is one
more parameter.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from models.core.arrays import Array, Rows
from models.core.records import Note, listing, row_notes
from models.core.table import Table
from models.distributions.family import Family
from models.distributions.mixed import mixed
from models.inference.levels import Deviation, RowEffects
from models.inference.model import Model
from models.inference.restricted import MOST_DF
from models.inference.widening import Widening
from models.numerics.design import Design
from models.numerics.predictor import LinearPredictors


class Extended(Model):
    base: Model
    mixed_by: list[Deviation]
    is_for_means: bool
    """A known level's scale is then its posterior mean, as credibility has it. Modes would add up to too little."""

    def _mixed(self, family: Family) -> Family:
        return reduce(lambda inner, own: mixed(inner, own.parameter, own.nodes), self.mixed_by, family)

    @cached_property
    def family(self) -> Family:
        return self._mixed(self.base.family)

    @cached_property
    def predictive_family(self) -> Family:
        return self._mixed(self.base.predictive_family)


def extended(model: Model, table: Table, weights: Array | None = None, *, for_means: bool = False) -> Model:
    """Any other model is left as it is. With `weights` it serves a sum over the rows, whose levels err apart."""
    model = model.base if isinstance(model, Extended) else model
    if model.random is None or model.widening is None:
        return model
    random, effects = model.random, model.random.on(table)
    mixed_by = random.deviations[::-1] if effects.is_new.any() else []  # The scale's last, where its mean is quick.
    places = [model.spans[own.parameter].stop for own in random.deviations]
    errors = [1 if weights is None else _share_of_error(effects, own.parameter, weights) for own in random.deviations]

    def longer(lines: Array, more: list[float] | list[list[float]]) -> Array:
        own = np.insert(lines, places, 0, axis=0)
        return np.concatenate([own, np.reshape(more, (len(mixed_by), *lines.shape[1:]))])

    root = longer(model.covariance_factor, [own.root for own in mixed_by])
    root = np.hstack([root, np.eye(len(root))[:, places + np.arange(len(places))] * errors]).tolist()
    widening = Widening.model_construct(
        factor=root,
        df=model.widening.df + [random.known.df or MOST_DF] * len(places),
        shift=longer(np.array(model.widening.shift), [own.shift for own in mixed_by]).tolist(),
        excess=[0.0] * len(root),
        unsupported=[[]] * len(root),
    )
    fields: dict[str, Any] = {name: getattr(model, name) for name in Model.model_fields} | {
        "coefficients": longer(model.estimate, [own.estimate for own in mixed_by]).tolist(),
        "root": root,
        "runaway": longer(model.runaway_factor, [[0.0] * model.runaway_factor.shape[1]] * len(mixed_by)).tolist(),
        "widening": widening,
        "residual_student": random.new if mixed_by else random.known,
    }
    return Extended.model_construct(base=model, mixed_by=mixed_by, is_for_means=for_means, **fields)


def _share_of_error(effects: RowEffects, parameter: int, weights: Array) -> float:
    """The error of a weighted sum of known effects, over what it would be if all erred together."""
    variances = effects.variances(parameter)
    sums = [
        np.bincount(codes + 1, weights * np.sqrt(own))
        for (_, codes, _), own in zip(effects.of(parameter), variances, strict=True)
    ]
    return float(np.nan_to_num(np.linalg.norm(np.concatenate(sums)) / (weights @ np.sqrt(np.sum(variances, axis=0)))))


def populations(model: Model, table: Table) -> Iterator[tuple[Rows, Table, Model]]:
    """The rows of known groups and those of new ones, apart, so that no row's answer depends on the others."""
    if model.random is None:
        yield slice(None), table, model
        return
    is_new = model.random.on(table).is_new
    for rows in filter(len, map(np.flatnonzero, (~is_new, is_new))):
        yield rows, (some := table.take(rows)), extended(model, some)


def with_effects(model: Model, plain: LinearPredictors, effects: RowEffects) -> LinearPredictors:
    """A model that is not extended gets its known effects alone."""
    designs, offsets, count = list(plain.designs), list(plain.offsets), len(effects.codes[0])
    assert model.random is not None
    for k in (own.parameter for own in model.random.deviations):
        shift, known = effects.shift(k), offsets[k]
        if isinstance(model, Extended):
            slopes = effects.slopes(k)
            shift = shift + effects.lift(k) if model.is_for_means and not k else shift
            shift = shift - model.base.estimate[model.base.spans[k]] @ slopes
            designs[k] = _dense(np.vstack([designs[k].matrix() + slopes, effects.error(k)]))
        offsets[k] = shift if known is None else known + shift
    for own in model.mixed_by if isinstance(model, Extended) else ():
        shares = effects.deviation(own.parameter, widened=True) / own.widened
        designs.append(_dense(shares.reshape(1, count)))
        offsets.append(effects.deviation(own.parameter) - own.estimate * shares)
    return LinearPredictors(tuple(designs), tuple(offsets))


def _dense(columns: Array) -> Design:
    return Design(columns, np.arange(len(columns)))


def new_level_notes(model: Model, table: Table) -> list[Note]:
    if model.random is None:
        return []
    effects = model.random.on(table)
    groups = [
        ":".join(own.group) for own, codes in zip(effects.blocks, effects.codes, strict=True) if (codes < 0).any()
    ]
    message = (
        f"In these rows {listing(dict.fromkeys(groups))} is new, blank or absent, so they have the distribution of the "
        "whole population of its levels."
    )
    return row_notes("unseen_level", message, table.rows[effects.is_new])
