"""Find the highest maximum of a likelihood, with no starting values, and say what kind it is."""

from models.core.arrays import Array
from models.core.progress import Progress, unreported
from models.likelihood.likelihood import Likelihood
from models.optimise.global_search import global_search
from models.optimise.maximum import Maximum
from models.optimise.single_climb import single_climb


def find_maximum(likelihood: Likelihood, intercepts: Array, progress: Progress = unreported) -> Maximum:
    """`intercepts` is [parameter, coefficient]: the coefficients that add 1 to each parameter's predictor."""
    if likelihood.family.one_peak:
        found = single_climb(likelihood, intercepts, progress)
        if found is not None:
            return found
    return global_search(likelihood, intercepts, progress)
