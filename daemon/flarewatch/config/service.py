"""The daemon's connections and files."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from flarewatch.config.section import Section
from flarewatch.data.errors import InputError

TopicPart = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]+$", max_length=100)]


class Secret(Section, frozen=True):
    """Where a password is kept, so that the configuration file need not be secret."""

    file: Path | None = None
    env: str | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.env is None):
            raise ValueError("a password needs exactly one of file and env")

    def read(self) -> str:
        if self.file is None:
            secret = os.environ.get(str(self.env), "")
        else:
            try:
                secret = self.file.read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeDecodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
                raise InputError(f"{self.file}: {cause}. It should hold a password.") from None
        if not secret:
            raise InputError(f"{self.file or self.env}: holds no password. Put it there.")
        return secret


class Tls(Section, frozen=True):
    ca: Path | None = None  # None: the system's authorities
    certificate: Path | None = None
    key: Path | None = None


class Sasl(Section, frozen=True, kw_only=True):
    mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    username: str
    password: Secret


class Kafka(Section, frozen=True):
    bootstrap_servers: str = "127.0.0.1:9092"
    group: TopicPart = "flarewatch"
    topic_prefix: TopicPart = "flarewatch"
    partitions: Annotated[int, Meta(ge=1, le=64)] = 1  # of the events topic, when it is created
    replicas: Annotated[int, Meta(ge=1, le=9)] = 3  # of new topics, if there are so many brokers
    session_timeout: Annotated[float, Meta(ge=1, le=300)] = 10
    idle_after: Annotated[float, Meta(ge=1, le=86400)] = 10
    tls: Tls | None = None
    sasl: Sasl | None = None

    def __post_init__(self) -> None:
        for server in self.bootstrap_servers.split(","):
            split_address(server, "each of bootstrap_servers")
        if self.sasl and self.sasl.mechanism == "PLAIN" and self.tls is None:
            raise ValueError("PLAIN would send the password in the clear: add [kafka.tls]")


class Metrics(Section, frozen=True):
    listen: str = "127.0.0.1:9464"

    def __post_init__(self) -> None:
        split_address(self.listen, "listen")

    @property
    def address(self) -> tuple[str, int]:
        return split_address(self.listen, "listen")


class Files(Section, frozen=True):
    max_gigabytes: Annotated[float, Meta(gt=0)] = 50  # beyond it, the oldest windows and maps go


def split_address(text: str, key: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:([\w.-]+)|\[([\w:.%]+)\]):(\d{1,5})", text.strip(), re.ASCII)
    if found is None or int(found[3]) > 65535:
        raise ValueError(f"{key} must be HOST:PORT")
    return found[1] or found[2], int(found[3])
