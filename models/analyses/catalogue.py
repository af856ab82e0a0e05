"""The analyses that can be asked for. A new one joins both unions."""

from typing import Annotated

from pydantic import Field

from models.analyses.bootstrap import Bootstrap, BootstrapResult
from models.analyses.envelope import Envelope, EnvelopeResult
from models.analyses.goodness_of_fit import GoodnessOfFit, GoodnessOfFitResult
from models.analyses.influence import Influence, InfluenceResult
from models.analyses.profile import Profile, ProfileResult
from models.analyses.sensitivity import Sensitivity, SensitivityResult

AnalysisSpec = Annotated[
    Influence | Envelope | GoodnessOfFit | Profile | Bootstrap | Sensitivity, Field(discriminator="kind")
]
AnalysisResult = (
    InfluenceResult | EnvelopeResult | GoodnessOfFitResult | ProfileResult | BootstrapResult | SensitivityResult
)
