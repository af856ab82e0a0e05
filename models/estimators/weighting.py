"""The weight functions of M-estimation."""

from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array
from models.core.records import Refusal

_DEFAULTS = {"none": (), "biweight": (4.685,), "huber": (1.345,), "hampel": (2.0, 4.0, 8.0)}
"""Beaton and Tukey's (1974) and Huber's (1964) are 95% efficient for a normal mean. Hampel's are the customary."""


@dataclass(frozen=True)
class Weighting:
    name: str
    constants: tuple[float, ...]

    @classmethod
    def of(cls, name: str, tuning: float | list[float] | None) -> "Weighting":
        constants = _DEFAULTS[name] if tuning is None else tuple(np.ravel(tuning).tolist())
        if len(constants) != len(_DEFAULTS[name]) or (np.diff(constants) <= 0).any():
            wanted = {0: "no `tuning`", 1: "one number as `tuning`", 3: "three rising numbers as `tuning`"}
            raise Refusal("invalid_request", f"The weight function '{name}' takes {wanted[len(_DEFAULTS[name])]}.")
        return cls(name, constants)

    def __call__(self, residuals: Array) -> Array:
        size = np.abs(residuals)
        if self.name == "none":
            return np.ones_like(size)
        if self.name == "biweight":
            return np.asarray(np.square(np.fmax(1 - np.square(size / self.constants[0]), 0)))
        first, *rest = self.constants
        weights: Array = first / np.maximum(size, first)
        if self.name == "huber":
            return weights
        descent, end = rest
        return weights * np.clip((end - size) / (end - descent), 0, 1)
