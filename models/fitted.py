"""A stored model back on its own rows, ready to be examined and refitted."""

from dataclasses import dataclass
from functools import cached_property

from models.arrays import Array
from models.likelihood import Likelihood
from models.model import Model
from models.problem import Problem


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    model: Model

    @property
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood

    @cached_property
    def coefficients(self) -> Array:
        """Whitened, as the likelihood takes them."""
        return self.problem.whitened(self.model.estimate)
