"""Why a reader leaves an event out, in the words under which it is counted."""

import numpy as np

from flarewatch.data.messages import Events, StreamKey

OUTSIDE_GOOD_TIME = "outside the good times"
OUTSIDE_REGIONS = "outside the regions"
CALIBRATION = "calibration"
UNUSABLE_RUN = "unusable run"


def only_dropped(stream: StreamKey, reason: str, count: int) -> Events:
    return Events(stream, np.empty(0), np.empty(0, bool), np.empty(0), dropped={reason: count})
