"""What users put on a dataset or a job, to find it again."""

from typing import Annotated

from pydantic import Field

from models.core.records import Request

Tag = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")]


class Labels(Request):
    name: Annotated[str, Field(max_length=200)] | None = None
    """It need not be unique."""
    tags: Annotated[list[Tag], Field(max_length=20)] = Field(default_factory=list)

    @property
    def labels(self) -> "Labels":
        """Without the other fields of a request."""
        return Labels(name=self.name, tags=self.tags)

    def over(self, older: "Labels") -> "Labels":
        """These, with the `older` ones where none are given."""
        return Labels(name=self.name or older.name, tags=self.tags or older.tags)


UNLABELLED = Labels()
