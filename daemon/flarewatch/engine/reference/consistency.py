"""Which runs do not belong in a baseline with the rest."""

from collections.abc import Sequence

import numpy as np

from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference.blocks import Block, BlockTable
from flarewatch.engine.reference.usual import Excess, fit_blocks, unmarked_flares

SIGNIFICANCE = 3.5
SYSTEMATIC_ERROR = 0.1  # of one run's flux


def inconsistent_runs(runs: Sequence[OnOffDataset]) -> dict[int, float]:
    """The positions of such runs, each with its brightness as a multiple of the others'.

    Flares go first, even where they are most of the runs. Then the worst outlier goes, one at a
    time, and of two runs that disagree the brighter.
    """
    blocks, conditions = BlockTable.of([Block.of(run) for run in runs]), runs[-1].conditions
    excess = Excess.of(blocks, fit_blocks(blocks, conditions), conditions)
    kept = ~unmarked_flares(excess, blocks.livetime)
    if not kept.all():
        excess = Excess.of(blocks, fit_blocks(blocks[kept], conditions), conditions)
    while kept.sum() > 1:
        rest = excess.expected[kept].sum() - excess.expected * kept
        others = np.maximum((excess.counts[kept].sum() - excess.counts * kept) / rest, 0)
        # Counts scatter about the brighter level, and the others' mean has an error of its own.
        counting = excess.errors(np.maximum(others, excess.levels))
        counting *= np.sqrt(1 + excess.expected / rest)
        pulls = kept * (excess.levels - others) / np.hypot(counting, SYSTEMATIC_ERROR * others)
        worst = np.abs(pulls).argmax()
        if abs(pulls[worst]) < SIGNIFICANCE:
            break
        kept[worst if kept.sum() > 2 else pulls.argmax()] = False
    level = max(excess[kept].level, 1 / excess[kept].expected.sum())
    return {int(run): float(excess.levels[run] / level) for run in np.flatnonzero(~kept)}
