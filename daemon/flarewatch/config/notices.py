"""Where alerts are sent besides Kafka."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from flarewatch.config.section import Section

Url = Annotated[str, Meta(pattern=r"^https?://[^\s<>|]+$", max_length=1000)]


class Notices(Section, frozen=True):
    """The webhook's URL is a secret, so it may also come from a file or the environment."""

    webhook: str | None = None
    webhook_file: Path | None = None
    webhook_env: str | None = None  # the name of a variable
    format: Literal["json", "slack", "gcn"] = "json"
    link: Url | None = None
    page: Url | None = None  # where readers reach the live page; None: at metrics.listen
    timeout: Annotated[float, Meta(gt=0, le=60)] = 10  # seconds

    def __post_init__(self) -> None:
        if sum(s is not None for s in (self.webhook, self.webhook_file, self.webhook_env)) > 1:
            raise ValueError("give only one of webhook, webhook_file and webhook_env")

    def __repr__(self) -> str:
        return f"Notices(format={self.format!r}, ...)"
