"""Why a reader leaves an event out, in the words under which it is counted."""

OUTSIDE_GOOD_TIME = "outside good time"
OUTSIDE_REGIONS = "outside regions"
CALIBRATION = "calibration"
