"""The tables of a paper: what each holds, and how its numbers are rounded."""

from collections.abc import Collection, Mapping, Sequence
from math import floor, isfinite, log10
from typing import Any, Literal, NamedTuple

from app.figures import model_names, parameter_lines
from models.core.specification import FitSpec
from models.distributions.catalogue import family_of

Result = Mapping[str, Any]
Measures = Literal["criteria", "tests", "errors"]
_CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "hqic": "HQIC"}
_TESTS = {"w_star": "W*", "a_star": "A*", "ks": "KS"}
_ERRORS = {"deviance": "D", "deviance_per_df": "D/df", "mse": "MSE", "theil": "Theil"}


class Rounded(NamedTuple):
    value: float
    text: str


Line = dict[str, str | Rounded | None]
"""By heading."""


def rounded(value: float | None, like: float | None = None, digits: int = 3) -> Rounded | None:
    """To the place at which `like` has so many digits. By default that is the value itself."""
    if value is None or not isfinite(value):
        return None
    size = abs(like or value) or 1
    places = digits - 1 - floor(log10(size))
    if -9 < places < 9 and abs(value) < 1e12:
        return Rounded(own := round(value, max(places, 0)) + 0, f"{own:.{max(places, 0)}f}")
    more = min(max(floor(log10(abs(value) or size)) - floor(log10(size)), 0), 12)
    return Rounded(float(text := f"{value:.{digits - 1 + more}e}"), text)


def _p(value: float | None) -> Rounded | None:
    return (
        None if value is None else Rounded(float(f"{value:.2g}"), "< 0.001") if value < 0.001 else rounded(value, 0.1)
    )


def _estimate(line: Result) -> Line:
    name = f"{line['parameter']}: {line['term']}" if line["term"] else line["parameter"]
    return {"Parameter": name, "Estimate": rounded(line["estimate"], line["se"]), "SE": rounded(line["se"])}


def _parameters(fit: Result) -> list[Result]:
    spec = {name: value for name, value in fit["spec"].items() if name != "dataset_id"}
    return list(parameter_lines(fit, fit["result"].get("links") or family_of(FitSpec(**spec)).link_names))


def of_fit(fit: Result) -> list[Line]:
    level = f"{100 * fit['spec']['level']:g}%"
    return [
        _estimate(line)
        | {
            f"{end.capitalize()} {level}": rounded(line[end], line["se"] or line["estimate"])
            for end in ("lower", "upper")
        }
        | {"p": _p(line["p_value"])}
        for line in _parameters(fit)
    ]


def of_comparison(
    result: Result, fits: Mapping[str, Result], tests: Mapping[str, Result], shown: Collection[Measures]
) -> list[Line]:
    """A line for each parameter, with the model's own figures on its first. `fits` and `tests` are by fit id."""
    lines: list[Line] = []
    for name, model in zip(model_names(result["ranking"]), result["ranking"], strict=True):
        if model["fit_id"] in fits:
            name += " (at a limit)" * (model["outcome"] == "boundary")
            first, *rest = ({"Model": name} | _estimate(own) for own in _parameters(fits[model["fit_id"]]))
            lines += [first | _measures(model, tests.get(model["fit_id"], {}), shown), *rest]
    return lines


def _measures(model: Result, tests: Result, shown: Collection[Measures]) -> Line:
    found: Line = {}
    if "criteria" in shown:
        criteria, kind = model["criteria"] or model["plug_in_criteria"], "" if model["criteria"] else "Plug-in "
        found["Log-likelihood"] = rounded(model["loglik"], 1)
        found |= {kind + title: rounded(criteria[name], 1) for name, title in _CRITERIA.items()}
        found |= {
            title: rounded(model[name], digits=4)
            for name, title in (("log_score", "Log score"), ("crps", "CRPS"))
            if model[name] is not None
        }
    if "tests" in shown:
        for name, title in _TESTS.items():
            found |= {title: rounded(model[name], 0.1), f"p of {title}": _p(tests.get(name, {}).get("p_value"))}
        found["Textbook p of KS"] = _p(tests.get("ks", {}).get("textbook_p_value"))
    return found | {title: rounded(model[name], digits=4) for name, title in _ERRORS.items() if "errors" in shown}


def of_study(items: Sequence[Result]) -> list[Line]:
    """Each figure goes to the second digit of its Monte Carlo error."""
    has_several = len({item.get("estimator") for item in items}) > 1
    return [
        ({"Estimator": item["estimator"]} if has_several else {})
        | {
            "n": rounded(item["n"], 100),
            "Parameter": item["term"] or item["parameter"],
            "Truth": Rounded(item["truth"], f"{item['truth']:g}"),
        }
        | {
            title: rounded(item[name], item[f"{error}_se"], 2)
            for title, name, error in (
                ("Average", "average", "bias"),
                ("Bias", "bias", "bias"),
                ("MSE", "mse", "mse"),
                ("Length", "average_length", "average_length"),
            )
        }
        | {"Coverage": rounded(item["coverage"], 0.1), "Failures": rounded(item["failures"], 100)}
        for item in items
    ]
