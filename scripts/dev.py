"""Run `flarewatch`, or the tests, in .venv, which is first built from the lock file if need be.

python3 scripts/dev.py demo      any flarewatch command, with its arguments
python3 scripts/dev.py test      pytest, with its arguments
python3 scripts/dev.py lint      ruff on everything, mypy on the source
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements.lock"
VERSION = (ROOT / ".python-version").read_text().strip()


def python(*arguments, cwd=None):
    if status := subprocess.call([VENV / "bin" / "python", "-m", *arguments], cwd=cwd):
        sys.exit(status)


def set_up():
    wanted = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    own = sys.version.startswith(f"{VERSION}.")
    if not (interpreter := sys.executable if own else shutil.which(f"python{VERSION}")):
        sys.exit(f"Flarewatch needs Python {VERSION}: put python{VERSION} on the PATH.")
    print(f"Installing into {VENV} ...", file=sys.stderr)
    subprocess.run([interpreter, "-m", "venv", "--clear", VENV], check=True, cwd=ROOT)
    python("pip", "install", "--quiet", "--requirement", LOCK)
    python("pip", "install", "--quiet", "--no-deps", "--editable", ROOT)
    stamp.write_text(wanted)


def main(arguments):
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
