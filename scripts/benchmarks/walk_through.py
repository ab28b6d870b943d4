"""Run all of docs/python.md's walk-through, and hold its gammapy fit against our own flux.

    GAMMAPY_PYTHON=/path/to/python python scripts/benchmarks/walk_through.py

gammapy may live in an environment of its own, which is given only the files' paths.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

INTEGRAL = """
import astropy.units as u
flux = spectrum.integral(1 * u.TeV, 100 * u.TeV).value
print(f"gammapy: {flux:.3g} cm-2 s-1 above 1 TeV")
"""


def main():
    page = (
        (ROOT / "docs" / "python.md").read_text().replace("../shared", str(ROOT.parent / "shared"))
    )
    *ours, gammapy = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(io.StringIO()):
            exec("\n".join(ours), names)
        program = f"paths = {list(map(str, names['paths']))}\n{gammapy}{INTEGRAL}"
        python = os.environ.get("GAMMAPY_PYTHON", sys.executable)
        subprocess.run([python, "-c", program], check=True)
    (night,) = names["results"].records.nights
    print(f"Flarewatch: {night.flux:.3g} +- {night.flux_error:.1g}")


if __name__ == "__main__":
    main()
