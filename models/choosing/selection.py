"""Stepwise selection of the scale's terms."""

from dataclasses import replace

from models.core.arrays import quietly
from models.core.progress import Progress
from models.core.records import Note, Record, Refusal, listing, not_applicable
from models.core.specification import FitSpec, Limits, Selected, SelectionRule
from models.core.table import Table
from models.estimators.fit import fit
from models.estimators.reporting import Fit
from models.estimators.stepwise import Step, Stepwise, Terms
from models.likelihood.formulas import Formulas


class SelectionSpec(SelectionRule, FitSpec):
    """The formula holds every candidate term."""

    def parts(self) -> tuple[FitSpec, SelectionRule]:
        return FitSpec.within(self), SelectionRule.within(self)


class SelectionResult(Record):
    terms: list[str]
    formula: str
    fit_id: str
    steps: list[Step]
    notes: list[Note]


def check_rule(formulas: Formulas, rule: SelectionRule) -> None:
    side = formulas.main_side
    labels = [side.term_label(term) for term in side.terms]
    if unknown := [term for term in rule.keep if term not in labels]:
        raise Refusal(
            "unknown_term", f"`keep` names {listing(unknown)}, and the formula's terms are {listing(labels, 20)}."
        )
    if formulas.spec.penalty:
        raise not_applicable("A selection takes no `penalty`. A lasso chooses its terms by itself.")
    if rule.criterion == "p_value" and formulas.spec.estimator.has_posterior:
        raise not_applicable("A Bayes fit has no p-values. Select by an information criterion.")
    if rule.criterion != "p_value" and formulas.spec.is_pseudo_likelihood:
        raise not_applicable(
            "With sampling weights, clusters or `hac`, an information criterion does not hold. Select by `p_value`."
        )


@quietly()
def select(
    formulas: Formulas, rule: SelectionRule, table: Table, limits: Limits, ids: tuple[str, str], progress: Progress
) -> tuple[SelectionResult, Fit]:
    """`ids` are those of the selection, and of the fit that it chooses."""
    check_rule(formulas, rule)
    search, every = Stepwise(formulas, rule, table, limits), Terms(formulas.main_side.terms)
    terms, steps = search.run(progress)
    chosen = fit(search.problem(terms))
    warning = Note(
        code="selected",
        message="These terms were selected on the same rows. The p-values and intervals ignore the selection, so they "
        "overstate the evidence. A bootstrap of this fit repeats the selection.",
    )
    selected = Selected(selection_id=ids[0], rule=rule, formula=formulas.spec.formula, candidates=search.labels(every))
    chosen = replace(
        chosen,
        model=chosen.model.model_copy(update={"selection": selected}),
        result=chosen.result.model_copy(update={"selected_by": ids[0], "notes": [warning, *chosen.result.notes]}),
    )
    notes = [warning, *(Note(code="step_failed", message=f"Passed over {text}") for text in list(search.failed)[:10])]
    if rule.criterion != "p_value" and search.dispersion > 1:
        message = (
            f"The counts may be overdispersed, so the criterion divides each log-likelihood by {search.dispersion:.3g}."
        )
        notes.append(Note(code="overdispersed", message=message))
    return SelectionResult(
        terms=search.labels(terms), formula=search.formula(terms), fit_id=ids[1], steps=steps, notes=notes
    ), chosen
