"""Every table and figure of the gamma-Maxwell paper (doi:10.3233/MAS-221419), for any table.

python examples/gamma_maxwell.py examples/statecrime.csv "murder ~ poverty + single + urban"
"""

from analysis import Analysis, arguments

FAMILY = "gamma_maxwell"
GENERATORS = ("alpha_power", "transmuted", "odd_loglogistic", "beta")
RIVALS = ["maxwell", "weibull", "maxwell_weibull", *(f"{generator}_maxwell" for generator in GENERATORS)]


def application(own):
    own.save("figure_1.svg", f"{own.dataset}/plots/histogram.svg", column=own.response)
    own.table("table_2.csv", own.get(f"{own.dataset}/summary")["columns"])
    comparison = own.ranking("table_3.csv", formula=f"`{own.response}` ~ 1", families=[FAMILY, *RIVALS])
    for curve in ("density", "cdf"):
        own.save(f"figure_5_{curve}.svg", f"{comparison}/plots/{curve}.svg")

    job = own.run("/fits", own.model | {"family": FAMILY})
    fit, maxwell = f"/fits/{job['id']}", own.run("/fits", own.model | {"family": "maxwell"})
    own.table("table_4.csv", job["result"]["coefficients"])
    own.table("against_maxwell.csv", [own.get(f"{fit}/likelihood-ratio", against=maxwell["id"])])
    own.save("figure_6.svg", f"{fit}/plots/profile.svg")
    for distance in ("cook", "likelihood_distance"):
        own.save(f"figure_7_{distance}.svg", f"{fit}/plots/{distance}.svg")
    own.save("figure_8.svg", f"{fit}/plots/qq.svg", residual="deviance")
    own.save("report.html", f"{fit}/report")


def theory(own, replicates):
    for curve in ("density", "cdf", "hazard", "survival"):
        own.save(f"figure_2_{curve}.svg", f"/families/{FAMILY}/plots/{curve}.svg", alpha=[0.2, 0.5, 1, 2, 5])
    study = {"family": FAMILY, "replicates": replicates}
    for scheme, (scale, alpha) in enumerate([(2.75, 2.0), (1.85, 0.95)], 1):
        design = {"parameters": {"scale": scale, "alpha": alpha}, "sample_sizes": [50, 100, 250, 500, 750, 1000]}
        own.table(f"table_1_scheme_{scheme}.csv", own.run("/simulations", study | design)["result"]["items"])
    design = {
        "parameters": {"alpha": 2},
        "coefficients": {"Intercept": 1.5, "x": 0.8},
        "covariates": {"x": {"distribution": "uniform"}},  # The paper does not say how it drew x.
        "sample_sizes": list(range(50, 1001, 5)),
    }
    plots = f"/simulations/{own.run('/simulations', study | design)['id']}/plots"
    for figure, measure in ((3, "bias"), (3, "mse"), (3, "length"), (4, "coverage")):
        own.save(f"figure_{figure}_{measure}.svg", f"{plots}/{measure}.svg")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--replicates", type=int, default=1000, help="of the simulation studies")
    chosen = parser.parse_args()
    analysis = Analysis(chosen)
    application(analysis)
    theory(analysis, chosen.replicates)
