"""The figures of docs/detection.md: delays, false alarms and p-values.

python scripts/benchmarks/detection.py [delays] [false-alarms] [p-values]
"""

import sys
from pathlib import Path

import delays
import false_alarms
from matplotlib.figure import Figure

PLOT = Path(__file__).parents[2] / "docs" / "images" / "delay.png"


def report_delays():
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, by_hours in delays.report().items():
        style = {"color": "black", "linewidth": 2.5} if method == delays.OURS else {}
        axes.loglog(by_hours.keys(), by_hours.values(), "o-", label=method, **style)
    axes.set(xlabel="Hours per false alarm", ylabel="Seconds to alert (geometric mean)")
    axes.set_yticks([200, 500, 1000, 2000], ["200", "500", "1,000", "2,000"])
    axes.yaxis.set_minor_formatter("")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(PLOT, dpi=110)


PARTS = {
    "delays": report_delays,
    "false-alarms": false_alarms.report,
    "p-values": false_alarms.report_p_values,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
