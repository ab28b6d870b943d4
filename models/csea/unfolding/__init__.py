"""The iterative unfolding methods: CSEA, DSEA, IBU and RUN."""

from csea.unfolding.problem import NoSignal
from csea.unfolding.result import Unfolding

__all__ = ["NoSignal", "Unfolding"]
