"""Expected values that owe nothing to `models`: R's answers, and published formulas in plain NumPy and SciPy."""

import json

import numpy as np
from scipy import stats

from tests.conftest import DATA

R_INFERENCE = json.loads((DATA / "reference_inference.json").read_text())
"""From data/reference_inference.R."""

SIDES = np.array([0, -1, 1])
"""An estimate, its lower end and its upper end."""


def design(*covariates):
    return np.column_stack([np.ones(len(covariates[0])), *covariates])


def jacobian(function, point, step=1e-5):
    """By central differences. The last axis is the point's."""
    moves = step * np.eye(len(point))
    return np.stack([function(point + move) - function(point - move) for move in moves], axis=-1) / (2 * step)


def delta_se(function, point, covariance):
    slopes = jacobian(function, point)
    return np.sqrt(slopes @ covariance @ slopes)


def weibull(coefficients, x):
    """The rows' distributions. The last coefficient is the log shape."""
    return stats.weibull_min(np.exp(coefficients[-1]), scale=np.exp(x @ coefficients[:-1]))


def weibull_loglik(coefficients, x, y):
    t = np.exp(coefficients[-1]) * (np.log(y) - x @ coefficients[:-1])
    return np.sum(coefficients[-1] + t - np.exp(t) - np.log(y))


def least_squares(x, y):
    """The coefficients, the sum of squared residuals, and the inverse of X'X."""
    line = np.linalg.lstsq(x, y)[0]
    return line, np.sum((y - x @ line) ** 2), np.linalg.inv(x.T @ x)


def accuracy(y, median, weights=None):
    """The measures of the inverted exponential paper."""
    mse, relative = np.average((y - median) ** 2, weights=weights), np.abs(y - median) / y
    sizes = [np.sqrt(np.average(values**2, weights=weights)) for values in (y, median)]
    return {
        "mse": mse,
        "theil": np.sqrt(mse) / sum(sizes),
        "mean_relative_error": np.average(relative, weights=weights),
        "max_relative_error": relative.max(),
    }


def weibull_measures(coefficients, x, y):
    law, loglik = weibull(coefficients, x), weibull_loglik(coefficients, x, y)
    hazard = -law.logsf(y)
    deviance = 2 * np.sum(hazard - 1 - np.log(hazard))
    return accuracy(y, law.median()) | {
        "loglik": loglik,
        "aic": 2 * len(coefficients) - 2 * loglik,
        "deviance": deviance,
        "deviance_per_df": deviance / (len(y) - x.shape[1]),
    }


def distances(v):
    """KS, and Chen and Balakrishnan's W* and A*, of the rows' cdf values."""
    n, scores = len(v), stats.norm.ppf(v)
    return [
        stats.kstest(v, "uniform").statistic,
        stats.cramervonmises(stats.zscore(scores, ddof=1), "norm").statistic * (1 + 0.5 / n),
        stats.anderson(scores, method="interpolate").statistic * (1 + 0.75 / n + 2.25 / n**2),
    ]


def exponential_crps(y, mean):
    return y + 2 * mean * np.exp(-y / mean) - 1.5 * mean
