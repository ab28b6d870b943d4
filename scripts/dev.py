"""Run `flarewatch`, or the tests, in .venv, which is first built from the lock file if need be.

python3 scripts/dev.py demo      any flarewatch command, with its arguments
python3 scripts/dev.py test      pytest, with its arguments
python3 scripts/dev.py lint      ruff on everything, mypy on the source
"""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements.lock"


def python(*arguments, cwd=None):
    if status := subprocess.call([VENV / "bin" / "python", "-m", *arguments], cwd=cwd):
        sys.exit(status)


def set_up():
    wanted = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV} ...", file=sys.stderr)
    venv.create(VENV, with_pip=True, symlinks=True)
    python("pip", "install", "--quiet", "--requirement", LOCK)
    python("pip", "install", "--quiet", "--no-deps", "--editable", ROOT)
    stamp.write_text(wanted)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Flarewatch needs Python 3.11 or later.")
    set_up()
    if arguments[:1] == ["test"]:
        python("pytest", *arguments[1:], cwd=ROOT)
    elif arguments[:1] == ["lint"]:
        python("ruff", "check", ".", cwd=ROOT)
        python("ruff", "format", "--check", ".", cwd=ROOT)
        python("mypy", cwd=ROOT)
    else:
        python("flarewatch", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
