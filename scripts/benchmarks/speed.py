"""The figures of docs/performance.md: every command and public estimator beside its peer.

python scripts/benchmarks/speed.py [replay] [kafka] [regression] [unfolding] [report]
"""

import os
import subprocess
import sys
from pathlib import Path

PARTS = "replay", "kafka", "regression", "unfolding", "report"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:  # each in a fresh process, for fair memory and caches
        script = Path(__file__).with_name(f"speed_{part}.py")
        subprocess.run([sys.executable, script], env=os.environ | ONE_THREAD, check=True)
