"""Overflow is ordinary inside the statistics, so no way in lets NumPy complain of it."""

import numpy as np
import pytest

from benchmarks.local import RIGHT
from models.diagnostics.summary import correlations, describe
from models.distributions.catalogue import FAMILIES
from models.distributions.evaluation import EvaluationSpec, evaluate
from tests.statistics.entry_points import compared, fit_of, selected, studied

LEFT = RIGHT | {"type": "left"}
WAYS_IN = {
    "fit": lambda columns: fit_of(columns, family="burr", censoring=LEFT).result.loglik,
    "compare": lambda columns: compared(columns, families=["gompertz"], censoring=LEFT, folds=2).ranking[0].log_score,
    "select": lambda columns: selected(columns, family="gompertz", censoring=LEFT)[1].result.loglik,
    "describe": lambda _: describe(np.ones(3)).mean,
    "correlations": lambda columns: correlations({"x": columns["x"], "same": np.ones(120)})[0, 0],
    "evaluate": lambda _: evaluate(FAMILIES["rayleigh"], EvaluationSpec(parameters={"scale": 1}, at=[1e300])).cdf[0],
    "study": lambda _: (
        studied(
            family="exponential", parameters={"scale": 1}, sample_sizes=[2], replicates=20, censoring={"share": 0.8}
        )
        .items[0]
        .average
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_an_answer_is_the_same_where_numpy_would_raise(columns, way):
    with np.errstate(all="raise"):
        found = WAYS_IN[way](columns)
    assert found == WAYS_IN[way](columns)
