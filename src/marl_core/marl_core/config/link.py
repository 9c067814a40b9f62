"""A scenario's `link` section."""

from pydantic import Field

from marl_core.schema import Section


class Link(Section):
    """The range (m), delay (s), loss probability and burst length (s) between robots."""

    range: float | None = Field(default=None, gt=0)
    delay: float = Field(default=0.0, ge=0, le=10)
    loss: float = Field(default=0.0, ge=0, le=1)
    burst: float = Field(default=0.0, ge=0, le=60)

    @property
    def perfect(self) -> bool:
        """Whether the link has neither delay nor loss."""
        return not (self.delay or self.loss)
