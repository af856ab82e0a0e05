"""Every table and figure of the inverted exponential paper (doi:10.3934/mbe.2021117), for any table.

python examples/inverted_exponential.py examples/statecrime.csv "murder ~ poverty + single + urban"
"""

from analysis import Analysis, arguments

FAMILY = "inverse_exponential"


def two_stage(shape, rate="empirical", loss="linex", weights="biweight"):
    return {"method": "two_stage", "prior": {"shape": shape, "rate": rate}, "loss": loss, "weight_function": weights}


def describe(own):
    own.table("summary.csv", own.get(f"{own.dataset}/summary")["columns"])
    own.save("figure_2.svg", f"{own.dataset}/plots/box.svg")
    families = [FAMILY, "gamma", "inverse_gaussian"]
    alone = own.ranking("distributions.csv", formula=f"`{own.response}` ~ 1", families=families)
    for curve in ("density", "cdf"):
        own.save(f"figure_1_{curve}.svg", f"{alone}/plots/{curve}.svg")
    own.ranking("table_1.csv", families=families)


def estimate(own, shape, rate):
    estimators = [{"method": "mle"}] + [
        two_stage(shape, each, loss, weights)
        for each in ["empirical", *([rate] if rate else [])]
        for loss in ("zero_one", "linex")
        for weights in ("none", "huber", "biweight")
    ]
    own.ranking("tables_2_and_5.csv", family=FAMILY, candidates=[{"estimator": each} for each in estimators])

    plain = own.run("/fits", own.model | {"family": FAMILY})["id"]
    own.save("figure_1_qq.svg", f"/fits/{plain}/plots/qq.svg")
    selection = own.run("/selections", own.model | {"family": FAMILY, "estimator": two_stage(shape)})["result"]
    fit = f"/fits/{selection['fit_id']}"
    own.table("table_3_steps.csv", selection["steps"])
    own.table("table_3.csv", own.get(fit)["result"]["coefficients"])
    own.save("table_4.csv", f"{fit}/residuals", {"Accept": "text/csv"})
    own.save("figure_3.svg", f"{fit}/plots/predicted.svg", against=plain)
    own.save("figure_4.svg", f"{fit}/plots/residuals.svg", residual="unit_deviance")
    return fit


def perturb(own, fit, shape):
    """The paper's Cases 2 to 5 drop or replace the row with the largest relative error, and then the six largest."""
    residuals = own.get(f"{fit}/residuals", limit=1_000_000)["columns"]
    by_error = sorted(zip(residuals["relative_error"], residuals["row"], strict=True), reverse=True)
    worst, donors = [row for _, row in by_error[:6]], residuals["row"][1:11]
    cases = [{"drop": worst[:1]}, *({"replace": rows, "with_mean_of": donors} for rows in (worst[:1], worst))]
    result = own.run(f"{fit}/analyses", {"kind": "sensitivity", "scenarios": [*cases, {"drop": worst}]})["result"]
    numbered = list(enumerate(result["scenarios"], 2))
    own.table("table_6.csv", [{"case": k} | line for k, case in numbered for line in case["coefficients"] or []])
    own.table("table_7.csv", [{"case": 1, "measures": result["measures"]}, *({"case": k} | c for k, c in numbered)])

    # Case 4 as a dataset of its own, so that it can be plotted.
    columns = own.get(f"{own.dataset}/rows", limit=1_000_000)["columns"]
    y = columns[own.response]
    mean = sum(y[row - 1] for row in donors) / len(donors)
    columns[own.response] = [mean if row in worst else value for row, value in enumerate(y, 1)]
    changed = {"data": {"columns": columns}, "formula": own.get(fit)["spec"]["formula"], "family": FAMILY}
    job, plain = own.run("/fits", changed | {"estimator": two_stage(shape)}), own.run("/fits", changed)
    own.table("table_8.csv", job["result"]["coefficients"])
    own.save("figure_5.svg", f"/fits/{job['id']}/plots/predicted.svg", against=plain["id"])
    own.save("figure_6.svg", f"/fits/{job['id']}/plots/residuals.svg", residual="unit_deviance")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--shape", type=float, default=2.61, help="of the gamma prior")
    parser.add_argument("--rate", type=float, help="of the gamma prior, in 1/y. With it, IE-BReg is fitted too")
    chosen = parser.parse_args()
    analysis = Analysis(chosen)
    describe(analysis)
    perturb(analysis, estimate(analysis, chosen.shape, chosen.rate), chosen.shape)
