import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import ROOT, Broker, Site

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "flarewatch"


@pytest.fixture(scope="session")
def tool():
    """Finds a program, or skips the test; under CI nothing may be missing."""

    def find(name):
        unpacked = os.pathsep.join(map(str, CACHE.glob("prometheus*/usr/bin")))
        path = shutil.which(name) or shutil.which(name, path=unpacked)
        if path is None:
            missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            missing(f"{name} is missing; scripts/test-tools installs it")
        return path

    return find


@pytest.fixture
def promtool(tool):
    def call(*arguments, **options):
        command, folder = [tool("promtool"), *arguments], ROOT / "deploy" / "prometheus"
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    return call


@pytest.fixture(scope="package")
def broker(tool, tmp_path_factory):
    tool("java"), tool("mvn")
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def make_site(tmp_path):
    with ExitStack() as sites:
        yield lambda *args, **options: sites.enter_context(Site(tmp_path, *args, **options))
