"""The ways into the statistics. Unless a test says otherwise: a Weibull on x, with the textbook intervals."""

import numpy as np
from pydantic import TypeAdapter

from benchmarks import local
from benchmarks.local import fit_columns, fitted
from models.choosing.selection import SelectionSpec, select
from models.core.progress import unreported
from models.core.specification import Limits
from models.core.table import Table
from models.likelihood.formulas import read_formulas
from models.prediction.effects import EffectsSpec, averaged_effects
from models.prediction.predict import predict
from models.prediction.quantities import Quantity
from models.prediction.score import score, scoring_formulas
from models.studies.specification import StudySpec
from models.studies.study import Study

DEFAULTS = {"formula": "y ~ x", "family": "weibull", "intervals": "normal"}
FREQUENCY = {"column": "count", "kind": "frequency"}
SAMPLING = {"column": "count", "kind": "sampling"}
CLUSTERS = {"type": "cluster", "column": "cluster"}
ENDS = ("estimate", "lower", "upper")

_QUANTITIES = TypeAdapter(list[Quantity])


def fit_of(columns, **options):
    return fit_columns(columns, **DEFAULTS | options)


def fitted_of(columns, **options):
    return fitted(columns, **DEFAULTS | options)


def predicted(model, columns, *quantities):
    return predict(model, Table.of(columns), _QUANTITIES.validate_python(quantities))


def scored(model, columns):
    return score(model, scoring_formulas(model, columns), Table.of(columns))


def effects(model, columns, weights=None, **spec):
    """The curve, the contrasts and the notes."""
    table = Table.of(columns)
    return averaged_effects(model, table, np.ones(len(table)) if weights is None else weights, EffectsSpec(**spec))


def compared(columns, **options):
    """Each candidate's id is its position, from "0"."""
    return local.compared(Table.of(columns), **{"formula": "y ~ x", "intervals": "normal"} | options)[0]


def selected(columns, **options):
    """The selection, whose id is "s", and the fit that it chose, whose id is "f"."""
    spec, rule = SelectionSpec(**DEFAULTS | options).parts()
    formulas = read_formulas(spec, list(columns), Limits())
    return select(formulas, rule, Table.of(columns), Limits(), ("s", "f"), unreported)


def studied(**options):
    study = Study(StudySpec(**{"intervals": "normal"} | options))
    study.check()
    return study.report([study.run(share, unreported) for share in study.shares()])


def fields(record, *names):
    return np.array([getattr(record, name) for name in names], dtype=float)


def column(records, name):
    return np.array([getattr(record, name) for record in records], dtype=float)


def estimates(fit):
    return column(fit.result.coefficients, "estimate")


def note(notes, code):
    (found,) = (each for each in notes if each.code == code)
    return found


def codes(notes):
    return [each.code for each in notes]


def rows_of(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def repeated(columns):
    """Each row as often as `count` says."""
    return rows_of(columns, np.repeat(np.arange(len(columns["count"])), columns["count"].astype(int)))
