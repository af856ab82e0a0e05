"""Every kind of job, by the name that it is stored under."""

from typing import Any

from app.kinds.batches import BatchKind
from app.kinds.comparing import ComparisonKind
from app.kinds.drawing import PictureKind, ReportKind
from app.kinds.examining import AnalysisKind, LikelihoodRatioKind, ResidualsKind
from app.kinds.fitting import FitKind, SelectionKind
from app.kinds.kind import Kind
from app.kinds.studies import SimulationKind

_ALL: list[type[Kind[Any]]] = [
    FitKind,
    BatchKind,
    ComparisonKind,
    SelectionKind,
    ResidualsKind,
    LikelihoodRatioKind,
    AnalysisKind,
    SimulationKind,
    PictureKind,
    ReportKind,
]
KINDS = {kind.name: kind for kind in _ALL}
