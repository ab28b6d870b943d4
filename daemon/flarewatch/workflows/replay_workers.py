"""Which of an archive's runs are independent, and processes to replay them at once."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

import numpy as np

from flarewatch.data.catalogue import Catalogue
from flarewatch.data.errors import InputError
from flarewatch.data.field import Position
from flarewatch.data.names import plain_name
from flarewatch.engine.field import LARGEST_FIELD
from flarewatch.workflows.replay_input import PendingRun

MEASURED_RADIUS = 2.5
"""Degrees from the pointing within which a known source typically adds to a run's cost."""


_work: Callable[[list[int]], Any]


def usable_cores() -> int:
    """Workers inherit the engine by a fork, which is safe only on Linux."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def independent_groups(runs: Sequence[PendingRun], catalogue: Catalogue) -> list[list[int]]:
    """The runs' indices, in groups that share no source. The costliest group is first.

    Two runs of one telescope belong together if they have one target, or their fields may touch.
    """
    headings = [run.heading for run in runs]
    telescopes = {heading.stream.telescope for heading in headings}
    pointings = np.array([(h.pointing_ra, h.pointing_dec) for h in headings], float)
    # The engine names a telescope as it first met it, so two spellings need one engine.
    if np.isnan(pointings).any() or len(set(map(plain_name, telescopes))) < len(telescopes):
        return [list(range(len(runs)))]
    telescope = np.array([heading.stream.telescope for heading in headings])
    target = np.array([catalogue.identity(heading.stream.target) for heading in headings])
    group_of = np.arange(len(runs))
    # Rounded, the pointings of one field are a few, and the margin of 1 deg makes up for it.
    for its_telescope, its_target, ra, dec in set(
        zip(telescope, target, *pointings.round().T, strict=True)
    ):
        near = Position(ra, dec).separation(*pointings.T) < 2 * LARGEST_FIELD + 1
        linked = group_of[(telescope == its_telescope) & (near | (target == its_target))]
        group_of[np.isin(group_of, linked)] = linked.min()
    groups = [np.flatnonzero(group_of == group).tolist() for group in np.unique(group_of)]

    def cost(index: int) -> float:
        ra, dec = pointings[index]
        sources = len(catalogue.within(ra, dec, MEASURED_RADIUS))
        return (runs[index].stop - headings[index].start) * (2 + max(sources, 1))

    return sorted(groups, key=lambda group: -sum(map(cost, group)))


def in_workers[T](work: Callable[[list[int]], T], groups: list[list[int]], jobs: int) -> list[T]:
    """`work` of each group, in forks of this process. Only the results need be picklable."""
    import csea.compiler  # noqa: F401  # numba: once, rather than in each worker and again here

    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(jobs, len(groups)), context, _start_worker, (work,))
    try:
        return list(pool.map(_do_work, groups))
    except BrokenExecutor as error:
        raise InputError("a worker was killed, perhaps for memory. Give fewer --jobs.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[list[int]], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do_work(group: list[int]) -> Any:
    return _work(group)


def _end_with_parent() -> None:
    """A worker whose parent was killed would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
