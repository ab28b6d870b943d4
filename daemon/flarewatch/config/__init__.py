"""The configuration file."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from flarewatch.config.analysis import Analysis
from flarewatch.config.columns import Columns
from flarewatch.config.notices import Notices
from flarewatch.config.section import spell_choices
from flarewatch.config.service import Files, Kafka, Metrics
from flarewatch.config.simulation import Simulation
from flarewatch.data.errors import InputError


class Config(Analysis, frozen=True):
    model: Path | None = None
    baseline: Path | None = None
    output: Path | None = None
    watch: Path | None = None
    columns: Columns = Columns()
    simulation: Simulation = Simulation()
    files: Files = Files()
    kafka: Kafka = Kafka()
    metrics: Metrics = Metrics()
    notices: Notices = Notices()


def config_from(tables: dict[str, Any], folder: Path) -> Config:
    """The settings in a file's tables. Relative paths start at `folder`."""
    return msgspec.convert(
        spell_choices(tables, msgspec.inspect.type_info(Config)),
        Config,
        strict=False,  # a number may be in quotes
        dec_hook=lambda _, relative: folder / relative,
    )


def load_config(path: Path | None) -> Config:
    """Read a TOML file; without one, every key has its default."""
    if path is None:
        return Config()
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return config_from(tables, path.absolute().parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the --config path.") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}. Correct it; see docs/configuration.md.") from error
