"""Every table and figure of the inverted exponential paper (doi:10.3934/mbe.2021117), for any table.

python examples/inverted_exponential.py examples/statecrime.csv 'murder ~ poverty + single + urban'
"""

import pandas as pd
from analysis import Analysis, arguments

FAMILY = "inverse_exponential"
MEASURES = ["criteria", "errors"]


def two_stage(shape, rate="empirical", loss="linex", weights="biweight"):
    return {"method": "two_stage", "prior": {"shape": shape, "rate": rate}, "loss": loss, "weight_function": weights}


def describe(own):
    """Gives the median of the response."""
    columns = own.summary("summary")
    own.download("figure_2.svg", f"{own.dataset_path}/plots/box.svg")
    families = [FAMILY, "gamma", "inverse_gaussian"]
    alone = own.service.compare(own.dataset, f"`{own.response}` ~ 1", families=families)
    own.model_table("distributions", alone, show="tests")
    for curve in ("density", "cdf"):
        alone.plot(curve).save(own.file(f"figure_1_{curve}.svg"))
    own.model_table("table_1", own.service.compare(own.dataset, own.formula, families=families), show=MEASURES)
    return next(column["median"] for column in columns if column["name"] == own.response)


def estimate(own, shape, rate):
    """IE-Reg, then IE-BReg with the given rate and IE-EBReg with one from the data, under each loss and weight."""
    estimators = [{"method": "mle"}] + [
        two_stage(shape, each, loss, weights)
        for each in (rate, "empirical")
        for loss in ("zero_one", "linex")
        for weights in ("none", "huber", "biweight")
    ]
    candidates = [{"estimator": each} for each in estimators]
    ranked = own.service.compare(own.dataset, own.formula, family=FAMILY, candidates=candidates)
    own.model_table("tables_2_and_5", ranked, show=MEASURES)
    for line in ranked.result["failed"]:
        print(f"{line['estimator']} failed: {line['error']['detail']}")

    plain = own.service.fit(own.dataset, own.formula, FAMILY)
    plain.plot("qq").save(own.file("figure_1_qq.svg"))
    request = {"dataset_id": own.dataset.id, "formula": own.formula, "family": FAMILY, "estimator": two_stage(shape)}
    selection = own.service.run("/v1/selections", request)["result"]
    fit = own.service.get(selection["fit_id"])
    own.table("table_3_steps", pd.json_normalize(selection["steps"]))
    own.model_table("table_3", fit)
    own.table("table_4", fit.residuals()[["row", "observed", "median", "relative_error"]])
    fit.plot("predicted", against=plain.id).save(own.file("figure_3.svg"))
    fit.plot("residuals", residual="unit_deviance").save(own.file("figure_4.svg"))
    return fit


def perturb(own, fit, shape):
    """The paper's Cases 2 to 5 drop or replace the row with the largest relative error, and then the six largest."""
    residuals = fit.residuals()
    worst, donors = residuals.nlargest(6, "relative_error")["row"].tolist(), residuals["row"][1:11].tolist()
    cases = [{"drop": worst[:1]}, *({"replace": rows, "with_mean_of": donors} for rows in (worst[:1], worst))]
    request = {"kind": "sensitivity", "scenarios": [*cases, {"drop": worst}]}
    result = own.service.run(f"/v1/fits/{fit.id}/analyses", request)["result"]
    numbered = list(enumerate(result["scenarios"], 2))
    own.table("table_6", [{"case": k} | line for k, case in numbered for line in case["coefficients"] or []])
    own.table("table_7", [{"case": k} | (case["measures"] or {}) for k, case in [(1, result), *numbered]])

    # Case 4 as a dataset of its own, so that it can be plotted.
    frame = pd.DataFrame(own.get(f"{own.dataset_path}/rows", limit=1_000_000).json()["columns"]).rename(lambda k: k + 1)
    y = frame[own.response].astype(float)
    changed = own.service.upload(frame.assign(**{own.response: y.mask(y.index.isin(worst), y[donors].mean())}))
    robust = own.service.fit(changed, fit.spec["formula"], FAMILY, estimator=two_stage(shape))
    plain = own.service.fit(changed, fit.spec["formula"], FAMILY)
    own.model_table("table_8", robust)
    robust.plot("predicted", against=plain.id).save(own.file("figure_5.svg"))
    robust.plot("residuals", residual="unit_deviance").save(own.file("figure_6.svg"))


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--shape", type=float, default=2.61, help="of the gamma prior; by default the paper's")
    parser.add_argument(
        "--rate", type=float, help="of IE-BReg's prior, in 1/y; by default the shape over the median of y"
    )
    chosen = parser.parse_args()
    analysis = Analysis(chosen)
    median = describe(analysis)
    # The paper's rate of 1.42 suits only the unit of its own response.
    best = estimate(analysis, chosen.shape, chosen.rate or float(f"{chosen.shape / median:.3g}"))
    perturb(analysis, best, chosen.shape)
