"""Where a domain's files are, and how they are laid out."""

import hashlib
from typing import Annotated

from pydantic import Field

from pipelines.config.values import Duration, Settings, SomeNames


class Source(Settings):
    path: Annotated[str, Field(min_length=1)] = Field(description="A file, a folder or a pattern with `*` and `**`.")
    time: str = Field(description="The column that holds the start of each period.")
    ne: SomeNames = Field(description="The columns that name the NE together. They are joined with `/`.")
    grace_s: Duration = Field(
        3600, alias="grace", description="How long after its end a bin may arrive before an NE counts as silent."
    )

    @property
    def label(self) -> str:
        """What readings record as their source."""
        return self.path

    def layout_id(self, timezone: str) -> str:
        """Changes when a file would be read differently, so that it is read again."""
        layout = self.model_dump_json(exclude={"path", "grace_s"}, exclude_defaults=True)
        return hashlib.sha256(f"{layout} {timezone}".encode()).hexdigest()[:16]
