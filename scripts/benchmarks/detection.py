"""The figures of docs/detection.md and docs/history.md.

python scripts/benchmarks/detection.py [PART ...]
"""

import sys

import delays
import false_alarms
import long_term
import spent_share

PARTS = {
    "delays": delays.report,
    "false-alarms": false_alarms.report,
    "share": spent_share.report,
    "faint": long_term.report_faint,
    "light-curves": long_term.report_light_curves,
    "ten-years": long_term.report_ten_years,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print(flush=True)
