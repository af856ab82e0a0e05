"""The analyses that can be asked for. A new one joins both unions."""

from typing import Annotated

from pydantic import Field

from models.diagnostics.bootstrap import Bootstrap, BootstrapResult
from models.diagnostics.envelope import Envelope, EnvelopeResult
from models.diagnostics.goodness_of_fit import GoodnessOfFit, GoodnessOfFitResult
from models.diagnostics.influence import Influence, InfluenceResult
from models.diagnostics.profile import Profile, ProfileResult
from models.diagnostics.proportionality import Proportionality, ProportionalityResult
from models.diagnostics.sensitivity import Sensitivity, SensitivityResult

AnalysisSpec = Annotated[
    Influence | Envelope | GoodnessOfFit | Profile | Bootstrap | Sensitivity | Proportionality,
    Field(discriminator="kind"),
]
AnalysisResult = (
    InfluenceResult
    | EnvelopeResult
    | GoodnessOfFitResult
    | ProfileResult
    | BootstrapResult
    | SensitivityResult
    | ProportionalityResult
)
