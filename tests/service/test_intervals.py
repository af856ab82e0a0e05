"""Exact intervals, exports and rivals, over HTTP."""

import numpy as np
import pytest
from scipy import stats

from tests.service.conftest import ROWS, TABLE, statuses_when_damaged

FEW = {"data": {"columns": {"y": [0.4, 1.1, 2.3, 5.2]}}, "formula": "y ~ 1", "family": "exponential"}


def test_a_stored_fit_predicts_from_its_rows_and_its_export_says_that_it_cannot(service):
    fit_id = service.run("/v1/fits", FEW)["id"]
    imported = service.post("/v1/fits/import", service.get(f"/v1/fits/{fit_id}/export"))["id"]
    asked = {"rows": [{}], "quantities": [{"kind": "mean"}], "level": 0.9, "side": "upper"}
    for own, tolerance, notes in ((fit_id, 0.005, []), (imported, 0.03, ["approximate_intervals"])):
        found = service.post(f"/v1/fits/{own}/predict", asked)
        (mean,) = found["predictions"]
        assert mean["upper"] == pytest.approx([18 / stats.chi2.ppf(0.1, 8)], rel=tolerance)
        assert (mean["lower"], [note["code"] for note in found["notes"]]) == ([None], notes)


@pytest.mark.parametrize("options", [{}, {"covariance": {"type": "cluster", "column": "cluster"}}])
def test_a_recommended_fit_exports_with_its_rivals_and_if_damaged_is_refused_or_still_predicts(plain_service, options):
    dataset = plain_service.upload(b"\n".join(TABLE.split(b"\n")[:37]))["id"]
    request = {"dataset_id": dataset, "formula": "y ~ x", "families": ["weibull", "gamma", "lomax"]}
    path = f"/v1/fits/{plain_service.run('/v1/comparisons', request | options)['result']['recommended']}"
    exported = plain_service.get(f"{path}/export")
    imported = f"/v1/fits/{plain_service.post('/v1/fits/import', exported)['id']}"
    own, again, alone = (
        np.array([line["upper"] for line in plain_service.post(f"{where}/predict", ROWS | more)["predictions"]])
        for where, more in ((path, {}), (imported, {}), (path, {"rivals": False}))
    )
    assert (again == own).all()
    assert (alone != own).all()
    new_parts = {"profiled", "widening", "extent", "weight"}
    assert statuses_when_damaged(plain_service, exported, new_parts.intersection, 80) == {200, 422}
