"""The Python client of skewfit.

import skewfit
fit = skewfit.fit(frame, "cost ~ age + region", family="gamma")
fit.predict(new_rows)
"""

from functools import cache
from typing import Any

from skewfit.connection import Error
from skewfit.frames import Data
from skewfit.results import Batch, Comparison, Dataset, Fit, Plot
from skewfit.service import Family, Service, connect

__all__ = ["Batch", "Comparison", "Dataset", "Error", "Fit", "Plot", "Service", "compare", "connect", "fit"]

_default = cache(connect)


def fit(data: Data | Dataset, formula: str, family: Family | None = None, **fields: Any) -> Fit:
    """`Service.fit`, on the service in SKEWFIT_URL or else on a private one."""
    return _default().fit(data, formula, family, **fields)


def compare(data: Data | Dataset, formula: str, **fields: Any) -> Comparison:
    """`Service.compare`, on the same service as `fit`."""
    return _default().compare(data, formula, **fields)
