"""A family that a path names."""

from typing import Annotated

from fastapi import Path

from models.core.records import Refusal
from models.distributions.catalogue import family_named
from models.distributions.family import Family

Name = Annotated[str, Path(openapi_examples={"gamma_maxwell": {"value": "gamma_maxwell"}})]


def family_in_path(name: str) -> Family:
    try:
        return family_named(name)
    except Refusal as refusal:
        raise Refusal("not_found", refusal.detail) from None
