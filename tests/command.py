"""Running the command line as a user does."""

import subprocess
import sys


def flarewatch(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "flarewatch", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
