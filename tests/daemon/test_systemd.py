import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from flarewatch.config import load_config
from flarewatch.service.kafka.publish import publish
from flarewatch.simulation import Night, simulate_night
from nights import toy_model
from rig import ROOT

UNIT = ROOT / "deploy" / "systemd" / "flarewatch.service"

READ_ONLY = """
mount --bind "$WRITABLE" "$WRITABLE"
for point in / $(findmnt -no TARGET -T "$INSTALL") $(findmnt -no TARGET -T "$PYTHON"); do
    mount -o remount,bind,ro "$point"
done
exec setpriv --no-new-privs --bounding-set -all "$@"
"""


def setting(key):
    return re.findall(f"^{key}=(.*)$", UNIT.read_text(), re.MULTILINE)


def analyze(tool, *arguments):
    done = subprocess.run([tool("systemd-analyze"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def system_calls(tool, name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", analyze(tool, "syscall-filter", name), re.MULTILINE)
    return set().union(*(system_calls(tool, member) for member in members))


def test_the_unit_is_sound_and_hardened(tool, tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/flarewatch", sys.prefix))
    assert analyze(tool, "verify", "--recursive-errors=no", installed) == ""
    analyze(tool, "security", "--offline=true", "--threshold=20", installed)


def test_the_example_configuration_loads():
    assert load_config(ROOT / "deploy" / "flarewatch.toml").targets


def test_it_works_under_the_units_restrictions(broker, tool, make_site, tmp_path):
    """Read-only, without home or privileges; its system calls are traced rather than filtered."""
    namespace = [tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*namespace, "true"]).returncode and os.environ.get("CI") != "true":
        pytest.skip("this user may not make a mount namespace")
    toy_model().save(tmp_path / "toy.csea")
    site = make_site(broker, 'model = "toy.csea"')
    variables = dict(
        line.replace("%C", str(tmp_path)).split("=") for line in setting("Environment")
    )
    variables |= {"HOME": "/nonexistent", "NOTIFY_SOCKET": f"@{site.prefix}", "TMPDIR": tmp_path}
    variables |= {"WRITABLE": tmp_path, "INSTALL": ROOT, "PYTHON": sys.base_prefix}
    trace = [
        tool("strace"),
        "--daemonize",
        "--follow-forks",
        "--quiet=all",
        "-o",
        tmp_path / "calls",
    ]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{site.prefix}")
        systemd.settimeout(120)
        daemon = site.daemon(
            env=variables, prefix=[*namespace, "sh", "-ec", READ_ONLY, "-", *trace]
        )
        publish(simulate_night(night=Night(runs=1, run_length=300)), site.settings)
        assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
        daemon.wait_for(lambda: site.kept()["runs"])
        assert daemon.page("healthz") == "ok\n"
        daemon.stop()
        while systemd.recv(100) != b"STOPPING=1":
            pass

    assert len(site.kept()["windows"]) == 5
    assert list((tmp_path / "flarewatch").rglob("*.nbi")), "numba's cache was not written"
    calls = (tmp_path / "calls").read_text()
    allowed = set()
    for line in setting("SystemCallFilter"):
        named = set().union(*(system_calls(tool, name) for name in line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    made = set(re.findall(r"^\d+ +(\w+)\(", calls, re.MULTILINE))
    assert "connect" in made and not made - allowed
    families = set(re.findall(r" socket(?:pair)?\((AF_\w+)", calls))
    assert "AF_INET" in families and families <= set(setting("RestrictAddressFamilies")[0].split())


def test_a_loop_without_its_broker_does_not_feed_the_watchdog(broker, make_site):
    site = make_site(broker)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{site.prefix}")
        systemd.settimeout(90)
        site.daemon(env={"NOTIFY_SOCKET": f"@{site.prefix}"})
        while systemd.recv(100) != b"WATCHDOG=1":
            pass
        broker.signal(signal.SIGSTOP)
        try:
            systemd.settimeout(3)
            with pytest.raises(TimeoutError):
                for _ in range(5):  # some may have been under way
                    systemd.recv(100)
        finally:
            broker.signal(signal.SIGCONT)
        systemd.settimeout(90)
        assert systemd.recv(100) == b"WATCHDOG=1"
