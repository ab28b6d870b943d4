"""Compiled loops are kept on disk, and never outlive their source."""

import importlib
import sys

CALLER = """
from csea.compiled import compiled
from called_loop import factor

@compiled
def scaled(x):
    return x * factor()
"""
CALLED = """
from csea.compiled import compiled

@compiled
def factor():
    return {}
"""


def test_a_loop_is_loaded_until_one_that_it_calls_has_changed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "calling_loop.py").write_text(CALLER)

    def loads(factor):
        (tmp_path / "called_loop.py").write_text(CALLED.format(factor))
        importlib.invalidate_caches()
        scaled = importlib.import_module("calling_loop").scaled
        del sys.modules["calling_loop"], sys.modules["called_loop"]
        scaled(1)
        return scaled.dispatcher.stats.cache_hits.total()

    assert [loads(factor) for factor in (2, 2, 30)] == [0, 1, 0]
