"""The dependencies between the parts run one way."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]

ENGINE_MAY_IMPORT = (
    *("bisect", "collections", "copy", "dataclasses", "datetime", "enum", "functools", "hashlib"),
    *("compression", "itertools", "math", "operator", "typing", "weakref", "zlib"),
    *("csea", "msgspec", "numba", "numpy", "river", "scipy"),
    *("flarewatch.engine", "flarewatch.config", "flarewatch.data"),
)
STAGES = [
    f"flarewatch.engine.{name}" for name in ("intake", "field", "spectra", "reference", "detection")
]


@cache
def modules():
    """Each module of the source, with the modules that it imports."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for root in (ROOT / "models", ROOT / "daemon")
        for path in root.rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    module = f"{node.module}.{alias.name}"
                    yield module if module in paths else node.module

    return {name: set(imported(path)) for name, path in paths.items()}


def within(module, *packages):
    return any(module == package or module.startswith(package + ".") for package in packages)


def imports(*packages):
    return {name for m, names in modules().items() if within(m, *packages) for name in names}


def test_the_library_never_imports_the_daemon():
    found = imports("csea")
    assert "numpy" in found and not {name for name in found if within(name, "flarewatch")}


def test_the_engine_imports_no_clock_socket_or_file():
    found = imports("flarewatch.engine")
    assert "numpy" in found and not {name for name in found if not within(name, *ENGINE_MAY_IMPORT)}


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(modules()).static_order())) > len(modules())


def test_no_parts_import_each_other():
    def part(module):
        return ".".join(module.split(".")[:2])

    parts = {part(module) for module in modules() if module.startswith("flarewatch.")}
    graph = {name: set(map(part, imports(name))) & parts - {name} for name in parts}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("flarewatch.engine") < order.index("flarewatch.cli")


def test_no_stage_imports_the_insides_of_another():
    """Only the stored schema has to know them."""
    found = {
        (module, name)
        for module, names in modules().items()
        for name in names
        for stage in STAGES
        if name.startswith(stage + ".") and not within(module, stage, "flarewatch.engine.state")
    }
    assert not found


def test_nothing_is_pickled():
    assert not {"pickle", "joblib"} & imports("csea", "flarewatch")
