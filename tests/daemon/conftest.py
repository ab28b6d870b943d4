import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import Broker, Site

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "flarewatch"


@pytest.fixture(scope="session")
def tool():
    """Finds a program, or skips the test; under CI nothing may be missing."""

    def find(name):
        path = shutil.which(name) or shutil.which(name, path=CACHE / "prometheus" / "usr" / "bin")
        if path is None:
            missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            missing(f"{name} is missing; scripts/test-tools installs it")
        return path

    return find


@pytest.fixture(scope="package")
def broker(tool, tmp_path_factory):
    tool("java"), tool("mvn")
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def make_site(tmp_path):
    with ExitStack() as sites:
        yield lambda *args, **options: sites.enter_context(Site(tmp_path, *args, **options))
