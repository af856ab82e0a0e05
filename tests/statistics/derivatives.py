"""Derivatives to compare with: central differences, in so many digits that they are exact."""

from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np


def pairs(count):
    return list(combinations_with_replacement(range(count), 2))


def exact_parts(function, point, digits=80):
    """The value, the gradient and the Hessian's upper triangle of an mpmath function, along the first axis."""
    with mp.workdps(digits):
        step, known = mp.mpf(10) ** -15, {}
        axes = np.eye(len(point), dtype=int)

        def at(moves):
            if (key := tuple(moves.tolist())) not in known:
                known[key] = np.array(function(*(mp.mpf(x) + by * step for x, by in zip(point, key, strict=True))))
            return known[key]

        first = [(at(2 * a) - at(-2 * a)) / (4 * step) for a in axes]
        crossed = [(axes[i], axes[j]) for i, j in pairs(len(point))]
        second = [(at(a + b) - at(a - b) - at(b - a) + at(-a - b)) / (4 * step**2) for a, b in crossed]
        return np.array([at(0 * axes[0])[()], *first, *second], dtype=float)


def jet_parts(jet, count):
    """The same parts of a jet in `count` variables."""
    assert jet.second.keys() <= set(pairs(count))
    first, second = (jet.first.get(i, 0) for i in range(count)), (jet.second.get(ij, 0) for ij in pairs(count))
    return np.array(np.broadcast_arrays(jet.value, *first, *second))


def differences(function, points, step=1e-5):
    """The slopes of a NumPy function of a batch of points, with the variable as a new last axis."""
    moves = step * np.eye(points.shape[1])
    return np.stack([(function(points + move) - function(points - move)) / (2 * step) for move in moves], axis=-1)
