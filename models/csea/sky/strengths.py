"""The sources that `csea.sky.scan` looks for, and its limits."""

import numpy as np

STRENGTHS = np.array([0.001, 0.0035, 0.012, 0.045, 0.18, 0.8])
"""A source's events for each background event in the whole field: from a night to seconds."""

MARGINS = np.array([1.1, 1.08, 1.04, 1.04, 1.04, 1.04])
"""The background model may be this much too low.

Only the faintest sources are as faint as its lasting errors. To the others, which are decided by a
few dozen events, its errors are noise that lies as often on the safe side.
"""

HIGHEST_EVIDENCE = 1e18
"""Seconds. The search stops here, well within the range of single precision."""
