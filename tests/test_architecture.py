"""The dependencies between the parts run one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]

ENGINE_MAY_IMPORT = (
    *("collections", "dataclasses", "functools", "hashlib", "math", "typing", "weakref", "zlib"),
    *("csea", "msgspec", "numpy", "river"),
    *("flarewatch.engine", "flarewatch.config.analysis", "flarewatch.errors"),
    *("flarewatch.messages", "flarewatch.records"),
)


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def within(module, packages):
    return any(module == package or module.startswith(package + ".") for package in packages)


def test_the_library_never_imports_the_daemon():
    found = set(imports("models/csea"))
    assert "numpy" in found and not {name for name in found if within(name, ["flarewatch"])}


def test_the_engine_imports_no_clock_socket_or_file():
    found = set(imports("daemon/flarewatch/engine"))
    assert "numpy" in found and not {name for name in found if not within(name, ENGINE_MAY_IMPORT)}


def test_nothing_is_pickled():
    assert not {"pickle", "joblib"} & {*imports("models"), *imports("daemon")}
