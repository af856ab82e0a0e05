"""Every table and figure of the gamma-Maxwell paper (doi:10.3233/MAS-221419), for any table.

python examples/gamma_maxwell.py examples/statecrime.csv 'murder ~ poverty + single + urban'
"""

from analysis import TABLE_FORMATS, Analysis, arguments

FAMILY = "gamma_maxwell"
GENERATORS = ("alpha_power", "transmuted", "odd_loglogistic", "beta")
RIVALS = ["maxwell", "weibull", "maxwell_weibull", *(f"{generator}_maxwell" for generator in GENERATORS)]


def application(own):
    own.download("figure_1.svg", f"{own.dataset_path}/plots/histogram.svg", column=own.response)
    own.summary("table_2")
    comparison = own.service.compare(own.dataset, f"`{own.response}` ~ 1", families=[FAMILY, *RIVALS])
    own.model_table("table_3", comparison, show=["criteria", "tests"])
    for curve in ("density", "cdf"):
        comparison.plot(curve).save(own.file(f"figure_5_{curve}.svg"))

    fit, maxwell = (own.service.fit(own.dataset, own.formula, family) for family in (FAMILY, "maxwell"))
    own.model_table("table_4", fit)
    test = own.get(f"fits/{fit.id}/likelihood-ratio", against=maxwell.id).json()
    own.table("against_maxwell", [{name: test[name] for name in ("statistic", "df", "p_value")}])
    fit.plot("profile").save(own.file("figure_6.svg"))
    for distance in ("cook", "likelihood_distance"):
        fit.plot(distance).save(own.file(f"figure_7_{distance}.svg"))
    fit.plot("qq", residual="deviance").save(own.file("figure_8.svg"))
    fit.save(own.file("report.html"))


def theory(own, replicates):
    def study(**design):
        return (
            "simulations/"
            + own.service.run("/v1/simulations", {"family": FAMILY, "replicates": replicates} | design)["id"]
        )

    for curve in ("density", "cdf", "hazard", "survival"):
        own.download(f"figure_2_{curve}.svg", f"families/{FAMILY}/plots/{curve}.svg", alpha=[0.2, 0.5, 1, 2, 5])
    for scheme, (scale, alpha) in enumerate([(2.75, 2.0), (1.85, 0.95)], 1):
        path = study(parameters={"scale": scale, "alpha": alpha}, sample_sizes=[50, 100, 250, 500, 750, 1000])
        own.download(f"table_1_scheme_{scheme}{own.suffix}", f"{path}/table", format=TABLE_FORMATS[own.suffix])
    path = study(
        parameters={"alpha": 2},
        coefficients={"Intercept": 1.5, "x": 0.8},
        covariates={"x": {"distribution": "uniform"}},  # The paper does not say how it drew x.
        sample_sizes=list(range(50, 1001, 5)),
    )
    for figure, measure in ((3, "bias"), (3, "mse"), (3, "length"), (4, "coverage")):
        own.download(f"figure_{figure}_{measure}.svg", f"{path}/plots/{measure}.svg")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--replicates", type=int, default=1000, help="of the simulation studies")
    chosen = parser.parse_args()
    analysis = Analysis(chosen)
    application(analysis)
    theory(analysis, chosen.replicates)
