"""What there is to draw for a fit, a comparison, a study, a dataset and a family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa
from matplotlib.figure import Figure

from app.figures import model_names, readable_coefficients
from app.loader import Loader
from app.pictures import curves, diagnostics, distributions, estimates, lifetimes
from app.pictures.canvas import MOST_PANELS
from app.pictures.experience import observed_and_expected, rootogram
from app.storage import jobs
from models.core.records import Refusal, listing, not_applicable
from models.core.specification import Definition
from models.core.table import Column, as_numbers
from models.diagnostics.experience import experience, frequencies
from models.diagnostics.life_curves import Group, default_grouping, grouped
from models.distributions.catalogue import family_named, family_of
from models.formula.syntax import label
from models.inference.fitted import Fitted
from models.inference.measures import residual_columns
from models.prediction.effects import Along, EffectsSpec

_BEST_DRAWN = 4
_MOST_COPIES = 1_000_000
"""Of rows with frequencies, in a Q-Q plot."""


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

    @cached_property
    def links(self) -> dict[str, str]:
        return family_of(self.loader.outline(self.fit_id)[0]).link_names

    def draw(
        self,
        name: str,
        residual: str = "quantile",
        column: str | None = None,
        against: str | None = None,
        until: float | None = None,
        use: float | None = None,
    ) -> Figure:
        fit = self.job("fit")
        if name in ("survival", "probability", "hazard", "ttt"):
            column = column or default_grouping(self.fitted)
        match name:
            case "qq" if "envelope" in self.needs:
                return diagnostics.qq(self.columns("envelope"), residual)
            case "qq":
                own = self.fitted.thinned(_MOST_COPIES) if self.fitted.problem.has_frequencies else self.fitted
                scores = residual_columns(own.problem, own.coefficients, ("quantile",))["quantile"]
                return diagnostics.normal_qq(scores, own.problem.table.rows)
            case "residuals" if column is not None:
                return diagnostics.residuals_along(self.residuals, residual, column, *self._covariate(column))
            case "residuals":
                return diagnostics.residuals_along(self.residuals, residual, "row", self.residuals["row"])
            case "residuals_fitted":
                return diagnostics.residuals_along(self.residuals, residual, "fitted median", self.residuals["median"])
            case "cook" | "likelihood_distance":
                distance = "generalized_cook" if name == "cook" else name
                return diagnostics.influence(
                    self.columns("influence"), distance, self.job("influence")["result"]["threshold"]
                )
            case "profile":
                result = self.job("profile")["result"]
                return diagnostics.profiles(result["profiles"], result["cutoff"], self.links)
            case "coefficients":
                return estimates.coefficients(readable_coefficients(fit["result"]), fit["spec"]["level"], self.links)
            case "rootogram":
                return rootogram(frequencies(self.fitted), distributions.fitted_response(self.fitted))
            case "lift" | "observed_expected":
                return self._experience(
                    column if name == "lift" else column or next(iter(self.fitted.model.inputs), None)
                )
            case "effects":
                return self._effects(column)
            case "smooths":
                return curves.smooths(self.fitted)
            case "centiles":
                return curves.centile_chart(self.fitted, column)
            case "random_effects":
                return curves.caterpillars(self.loader.stored_model(self.fit_id).model)
            case "path":
                return curves.path(fit["result"].get("penalty"))
            case "probability":
                return lifetimes.probability(self.groups(column), self.fitted)
            case "hazard":
                return lifetimes.hazard(self.groups(column))
            case "ttt":
                return lifetimes.total_time_on_test(self.groups(column))
            case "life_stress":
                return lifetimes.life_stress(self.fitted, column, use)
            case "survival":
                return lifetimes.survival({"": self.groups(column)}, until)
        both = [self.fitted, *([self.loader.fitted(against)] if against else [])]
        if len({distributions.fitted_response(each) for each in both}) > 1:
            raise not_applicable("The two fits are not of the same response, so they cannot share a picture.")
        if name in ("density", "cdf"):
            return distributions.fits_over_data(named(both), name)
        return estimates.observed_and_predicted(named(both), by_row=name == "predicted")

    def groups(self, column: str | None) -> list[Group]:
        return grouped(self.fitted, None if column is None else (column, self._covariate(column)[0]))

    def _covariate(self, name: str) -> tuple[Column, bool]:
        """Any column of the dataset at the fit's rows, and whether it holds dates."""
        dataset = self.loader.dataset_of(self.fit_id)
        return self.loader.table(dataset, [name])[name][self.fitted.problem.table.rows - 1], dataset.types[
            name
        ] == "date"

    def _experience(self, column: str | None) -> Figure:
        values, is_date = (None, False) if column is None else self._covariate(column)
        response = label(self.fitted.problem.formulas.left) + " per unit of its offset" * bool(
            self.fitted.model.scale_plan.offsets
        )
        return observed_and_expected(experience(self.fitted, values), response, column, is_date)

    def _effects(self, column: str | None) -> Figure:
        stored = self.loader.stored_model(self.fit_id)
        effects = self.loader.effects(self.fit_id, EffectsSpec(along=None if column is None else Along(column=column)))
        if effects.curve is None:
            return estimates.ratios(effects.ratios, stored.model.spec.level)
        is_date = stored.column_types[effects.curve.column] == "date"
        name = f"{EffectsSpec().quantity_of(stored.model).kind.capitalize()} {label(self.fitted.problem.formulas.left)}"
        return estimates.effect_curve(effects.curve, name, is_date)


def named(every: list[Fitted]) -> dict[str, Fitted]:
    names = model_names([each.model.spec.model_dump() | {"family": each.model.family.name} for each in every])
    return {
        name if names.count(name) == 1 else f"{name} ({k})": each
        for k, (name, each) in enumerate(zip(names, every, strict=True), 1)
    }


def _fit(loader: Loader, id: str, name: str, needs: dict[str, str], **options: Any) -> Figure:
    return FitSubject(loader, id, needs).draw(name, **options)


def comparison(loader: Loader, id: str, name: str, column: str | None = None, until: float | None = None) -> Figure:
    if not (best := [FitSubject(loader, fit_id, {}) for fit_id in loader.ranked_fits(id)[:_BEST_DRAWN]]):
        raise not_applicable("The comparison's fits have been deleted.")
    fits = named([own.fitted for own in best])
    if name != "survival":
        return distributions.fits_over_data(fits, name)
    column = column or default_grouping(best[0].fitted)
    return lifetimes.survival({title: own.groups(column) for title, own in zip(fits, best, strict=True)}, until)


def _simulation(loader: Loader, id: str, name: str) -> Figure:
    job = loader.job(id)
    return estimates.study(job["result"]["items"], "average_length" if name == "length" else name, job["spec"]["level"])


def _dataset(loader: Loader, id: str, name: str, columns: list[str]) -> Figure:
    dataset = loader.dataset(id)
    numeric = [
        each.name for each in dataset.columns if each.type in ("number", "integer") and each.missing < dataset.n_rows
    ]
    names = (columns or numeric)[: 1 if name == "histogram" else MOST_PANELS]
    table = loader.table(dataset, names) if names else None
    values = {own: as_numbers(table[own], own) for own in names if table}
    values = {own: np.where(np.abs(column) < 1e150, column, np.nan) for own, column in values.items()}
    if not values or not all(np.isfinite(column).any() for column in values.values()):
        raise Refusal(
            "not_numeric", f"There are no numbers to draw. The columns with numbers are: {listing(numeric) or 'none'}."
        )
    dates = [own for own in values if dataset.types[own] == "date"]
    return (
        distributions.box_plots(values, dates, len(columns or numeric))
        if name == "box"
        else distributions.column_histogram(*next(iter(values.items())), is_date=bool(dates))
    )


def _family(_: Loader, id: str, name: str, family: Any, parameters: list[dict[str, float]]) -> Figure:
    return distributions.family_curves(
        family_named(family if isinstance(family, str) else Definition(**family)), name, parameters
    )


SUBJECTS: dict[str, Callable[..., Figure]] = {
    "fit": _fit,
    "comparison": comparison,
    "simulation": _simulation,
    "dataset": _dataset,
    "family": _family,
}
