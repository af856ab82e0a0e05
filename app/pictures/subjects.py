"""What there is to draw for a fit, a comparison, a study, a dataset and a family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa
from matplotlib.figure import Figure

from app.loader import Loader
from app.pictures import diagnostics, distributions, estimates
from app.storage import jobs
from models.core.records import Refusal, listing, not_applicable
from models.core.table import as_numbers
from models.distributions.catalogue import family_named
from models.formula.syntax import label
from models.inference.fitted import Fitted
from models.prediction.effects import Along, EffectsSpec

_BEST_DRAWN = 4
_MOST_PANELS = 24


@dataclass(frozen=True)
class FitSubject:
    """`needs` gives the id of each job that the pictures draw on, by its kind."""

    loader: Loader
    fit_id: str
    needs: Mapping[str, str]

    def job(self, kind: str) -> sa.RowMapping:
        return self.loader.job(self.fit_id if kind == "fit" else self.needs[kind])

    def columns(self, kind: str) -> dict[str, Any]:
        job = self.job(kind)
        with self.loader.workspace.begin() as scope:
            table = jobs.table(scope, job)
        return {name: table[name].to_numpy() for name in table.column_names if not name.startswith("change:")}

    @cached_property
    def residuals(self) -> dict[str, Any]:
        return self.columns("residuals")

    @cached_property
    def fitted(self) -> Fitted:
        return self.loader.fitted(self.fit_id)

    def draw(
        self, name: str, residual: str = "quantile", column: str | None = None, against: str | None = None
    ) -> Figure:
        fit = self.job("fit")
        match name:
            case "qq":
                return diagnostics.qq(
                    self.residuals, self.columns("envelope") if "envelope" in self.needs else None, residual
                )
            case "residuals" | "residuals_fitted":
                return diagnostics.residuals_along(self.residuals, residual, "row" if name == "residuals" else "median")
            case "cook" | "likelihood_distance":
                distance = "generalized_cook" if name == "cook" else name
                return diagnostics.influence(
                    self.columns("influence"), distance, self.job("influence")["result"]["threshold"]
                )
            case "profile":
                result = self.job("profile")["result"]
                return diagnostics.profiles(result["profiles"][-_MOST_PANELS:], result["cutoff"])
            case "coefficients":
                return estimates.coefficients(fit["result"]["coefficients"], fit["spec"]["level"])
            case "effects":
                return self._effects(column)
        both = named([self.fitted, *([self.loader.fitted(against)] if against else [])])
        if name in ("density", "cdf"):
            return distributions.fits_over_data(both, name)
        return estimates.observed_and_predicted(both, by_row=name == "predicted")

    def _effects(self, column: str | None) -> Figure:
        stored = self.loader.stored_model(self.fit_id)
        effects = self.loader.effects(self.fit_id, EffectsSpec(along=None if column is None else Along(column=column)))
        if effects.curve is None:
            return estimates.ratios(effects.ratios, stored.model.spec.level)
        is_date = stored.column_types[effects.curve.column] == "date"
        return estimates.effect_curve(effects.curve, label(self.fitted.problem.formulas.left), is_date)


def named(every: list[Fitted]) -> dict[str, Fitted]:
    """By whatever tells them apart."""
    specs = [each.model.spec for each in every]
    parts: list[Sequence[str]] = [
        [spec.family for spec in specs],
        [spec.estimator.method for spec in specs],
        [spec.formula for spec in specs],
    ]
    telling: list[Sequence[str]] = [part for part in parts if len(set(part)) > 1]
    names = [", ".join(words) for words in zip(*telling or parts[:1], strict=True)]
    return {
        name if names.count(name) == 1 else f"{name} ({k})": each
        for k, (name, each) in enumerate(zip(names, every, strict=True), 1)
    }


def _fit(loader: Loader, id: str, name: str, needs: dict[str, str], **options: Any) -> Figure:
    return FitSubject(loader, id, needs).draw(name, **options)


def comparison(loader: Loader, id: str, name: str) -> Figure:
    with loader.workspace.begin() as scope:
        ranking = jobs.get(scope, id)["result"]["ranking"]
        best = [line["fit_id"] for line in ranking if jobs.exists(scope, line["fit_id"])][:_BEST_DRAWN]
    if not best:
        raise not_applicable("The comparison's fits have been deleted.")
    return distributions.fits_over_data(named([loader.fitted(fit_id) for fit_id in best]), name)


def _simulation(loader: Loader, id: str, name: str) -> Figure:
    job = loader.job(id)
    return estimates.study(job["result"]["items"], "average_length" if name == "length" else name, job["spec"]["level"])


def _dataset(loader: Loader, id: str, name: str, columns: list[str]) -> Figure:
    dataset = loader.dataset(id)
    numeric = [
        each.name for each in dataset.columns if each.type in ("number", "integer") and each.missing < dataset.n_rows
    ]
    names = (columns or numeric)[: 1 if name == "histogram" else _MOST_PANELS]
    table = loader.table(dataset, names) if names else None
    values = {own: as_numbers(table[own], own) for own in names if table}
    values = {own: np.where(np.abs(column) < 1e150, column, np.nan) for own, column in values.items()}
    if not values or not all(np.isfinite(column).any() for column in values.values()):
        raise Refusal(
            "not_numeric", f"There are no numbers to draw. The columns with numbers are: {listing(numeric) or 'none'}."
        )
    return (
        distributions.box_plots(values)
        if name == "box"
        else distributions.column_histogram(*next(iter(values.items())))
    )


def _family(_: Loader, id: str, name: str, parameters: list[dict[str, float]]) -> Figure:
    return distributions.family_curves(family_named(id), name, parameters)


SUBJECTS: dict[str, Callable[..., Figure]] = {
    "fit": _fit,
    "comparison": comparison,
    "simulation": _simulation,
    "dataset": _dataset,
    "family": _family,
}
