"""Why a reader leaves an event out, in the words under which it is counted."""

OUTSIDE_GOOD_TIME = "outside the good times"
OUTSIDE_REGIONS = "outside the regions"
CALIBRATION = "calibration"
