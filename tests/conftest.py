import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from app.files.columns import to_column
from app.files.options import ReadOptions
from app.files.reading import read_file
from app.settings import Settings

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
EXAMPLES = Path(__file__).parents[1] / "examples"
R = json.loads((DATA / "reference.json").read_text())
"""R's answers, from data/reference.R."""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
threadpool_limits(1)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def columns():
    table = read_file(DATA / "reference.csv", ReadOptions(), Settings())[0].table
    return {field.name: to_column(field, table[field.name]) for field in table.schema}
