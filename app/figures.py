"""Numbers and names for people to read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import exp, isfinite
from typing import Any


def figure(value: float | None, digits: int = 4) -> str:
    if value is None or not isfinite(value):
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:,.{digits}g}"


def p_figure(p: float | None) -> str:
    """A smaller p-value rests on tails that no data have shown."""
    return "< 0.001" if p is not None and p < 0.001 else figure(p, 2)


def family_name(spec: Mapping[str, Any]) -> str:
    return str(spec["family"] if isinstance(spec["family"], str) else spec["family"]["name"])


def linked_name(parameter: str, link: str) -> str:
    return parameter if link == "identity" else f"{link} {parameter}"


def readable_coefficients(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Without those of a smooth term's basis, which mean nothing one by one."""
    bases = {(own["parameter"], re.sub(r"\):.*", ")", own["term"]) + "[") for own in result.get("smooths") or ()}
    return [
        line
        for line in result["coefficients"]
        if not any(line["parameter"] == parameter and basis in line["term"] for parameter, basis in bases)
    ]


def parameter_lines(fit: Mapping[str, Any], links: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """A fit's coefficients: a constant parameter on its own scale, and any other under the name of its link."""
    result = fit["result"]
    constants = dict(result["shapes"])
    first, *others = (line for line in result["coefficients"] if line["parameter"] == "scale")
    if first["term"] == "Intercept" and not others and "offset" not in fit["spec"]["formula"]:
        own = {end: _exp(first[end]) for end in ("estimate", "lower", "upper")}
        constants["scale"] = own | {"se": first["se"] and own["estimate"] and first["se"] * own["estimate"]}
    for line in readable_coefficients(result):
        if (name := line["parameter"]) in constants:
            yield {**line, **constants[name], "term": "", "p_value": None}
        else:
            yield {**line, "parameter": linked_name(name, links[name])}
    none = dict.fromkeys(("se", "lower", "upper", "p_value"))
    for own in result.get("smooths") or ():
        yield none | {
            "parameter": f"edf in {own['parameter']}",
            "term": own["term"],
            "estimate": own["edf"],
            "p_value": own["p_value"],
        }
    for own in result.get("random_effects") or ():
        name = linked_name(own["parameter"], links[own["parameter"]])
        yield (
            none
            | own
            | {"parameter": f"sd in {name}", "term": f"{own['term']} by {own['group']}", "estimate": own["sd"]}
        )
        for other in own["correlations"]:
            yield (
                none
                | other
                | {"parameter": "correlation", "term": f"{other['term']} and {own['term']} by {own['group']}"}
            )
    if penalty := result.get("penalty"):
        yield none | {"parameter": penalty["type"], "term": "strength", "estimate": penalty["strength"]}


def _exp(log: float | None) -> float | None:
    return None if log is None or log > 700 else exp(log)


def model_names(models: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each by its family, and by whatever else tells it from the others."""
    parts = [
        [own["formula"].partition("~")[2].strip() for own in models],
        [
            ", ".join(
                f"{shape} ~ {text.split('~')[-1].strip()}" for shape, text in own.get("shape_formulas", {}).items()
            )
            for own in models
        ],
        [f"zero ~ {own['zero'].split('~')[-1].strip()}" if own.get("zero") else "" for own in models],
        [own.get("form") or "" for own in models],
        ["" if own.get("knots") is None else f"knots {own['knots']}" for own in models],
        [f"cure ~ {own['cure'].split('~')[-1].strip()}" if own.get("cure") else "" for own in models],
        ["threshold" * bool(own.get("threshold")) for own in models],
        [own["penalty"]["type"] if own.get("penalty") else "" for own in models],
        [own["estimator"]["method"] for own in models],
    ]
    for option in dict.fromkeys(name for own in models for name in own["estimator"] if name != "method"):
        if len({str(own["estimator"][option]) for own in models if option in own["estimator"]}) > 1:
            parts.append(
                [f"{option} {own['estimator'][option]}" if option in own["estimator"] else "" for own in models]
            )
    telling = [part for part in parts if len(set(part)) > 1]
    details = ["; ".join(filter(None, (part[k] for part in telling))) for k in range(len(models))]
    return [own["family"] + f" ({detail})" * bool(detail) for own, detail in zip(models, details, strict=True)]
