"""Which families are special cases of which, at a point inside their range; and the Poisson, at a limit."""

from collections.abc import Iterator
from typing import NamedTuple

from models.distributions.catalogue import FAMILIES
from models.distributions.family import Family
from models.distributions.generators import GENERATORS
from models.distributions.modifiers import Modified, Shifted


class Reduction(NamedTuple):
    shapes: dict[str, str]
    """Where each shape of the smaller family goes. One that is not listed must be constant."""
    rescaled: bool = False
    """The two scales differ by a constant factor, so the larger model needs an intercept."""


_SAME = Reduction({})
_RESCALED = Reduction({}, rescaled=True)

_SPECIAL_CASES = {
    "weibull": {"exponential": _SAME, "rayleigh": _SAME},
    "inverse_weibull": {"inverse_exponential": _SAME},
    "gamma": {"exponential": _SAME},
    "inverse_gamma": {"inverse_exponential": _RESCALED},
    "burr": {"lomax": Reduction({"shape": "tail"}), "loglogistic": Reduction({"shape": "shape"})},
    "generalized_gamma": {
        "weibull": Reduction({"shape": "sigma"}),
        "lognormal": Reduction({"sigma": "sigma"}),
        "gamma": _SAME,
        "inverse_gamma": _SAME,
        "inverse_weibull": _RESCALED,
        "gamma_exponential": _RESCALED,
        "gamma_rayleigh": _RESCALED,
    },
    "gamma_exponential": {"gamma": _RESCALED},
    "gamma_rayleigh": {"maxwell": _SAME},
    "negative_binomial": {"poisson": _SAME},
    "extended_gompertz": {"exponential": _SAME},
    "gb2": {
        "burr": Reduction({"shape": "shape", "tail": "b"}),
        "exponentiated_loglogistic": Reduction({"shape": "shape", "alpha": "a"}),
    },
    "box_cox_normal": {"lognormal": Reduction({"sigma": "sigma"})},
    "beta_loglogistic": {"burr": Reduction({"shape": "shape", "tail": "b"})},
    "kumaraswamy_loglogistic": {"burr": Reduction({"shape": "shape", "tail": "b"})},
    "exponentiated_loglogistic": {"inverse_lomax": Reduction({"shape": "alpha"})},
}


def _steps(family: Family) -> Iterator[tuple[str, Reduction]]:
    yield from _SPECIAL_CASES.get(family.name, {}).items()
    if family.baseline is None:
        return
    generator = next(each for each in GENERATORS if each.name == family.generator)
    inherited = {name: name for name in FAMILIES[family.baseline].shape_names}
    if generator.identity_at_zero:
        yield family.baseline, Reduction(inherited)
    if generator.name in ("beta", "kumaraswamy"):
        yield f"exponentiated_{family.baseline}", Reduction(inherited | {"alpha": "a"})
    own = {shape.name: shape.name for shape in generator.shapes}
    for name, step in _steps(FAMILIES[family.baseline]):
        yield f"{generator.name}_{name}", Reduction(step.shapes | own, step.rescaled)


def reductions(larger: Family, smaller: Family) -> Iterator[Reduction]:
    """Every way in which one family is a case of the other."""
    if larger.positive or smaller.positive:
        ways = reductions(larger.positive, smaller.positive) if larger.positive and smaller.positive else ()
        yield from (way._replace(shapes=way.shapes | {"zero": "zero"}) for way in ways)
        return
    if (
        isinstance(larger, Modified)
        and type(larger) is type(smaller)
        and larger.shapes[-1].name == smaller.shapes[-1].name
    ):
        assert isinstance(smaller, Modified)
        name = larger.shapes[-1].name
        yield from (way._replace(shapes=way.shapes | {name: name}) for way in reductions(larger.inner, smaller.inner))
        return
    if isinstance(larger, Shifted):
        yield from reductions(larger.inner, smaller)
    if isinstance(larger, Modified) or isinstance(smaller, Modified):
        return
    if larger is smaller:
        yield Reduction({name: name for name in larger.shape_names})
        return
    for name, step in _steps(larger):
        for rest in reductions(FAMILIES[name], smaller) if name in FAMILIES else ():
            shapes = {own: step.shapes[via] for own, via in rest.shapes.items() if via in step.shapes}
            yield Reduction(shapes, step.rescaled or rest.rescaled)
