"""The templates of the reports, and of the pages that share their style."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from app.figures import figure, p_figure


def templates(*packages: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "app.reports")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"figure": figure, "p_figure": p_figure}
    return environment
