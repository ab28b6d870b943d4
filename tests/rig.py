"""A real broker and real daemons on loopback, for the tests and the benchmarks alike."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
from kafka import KafkaConsumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from flarewatch.config import load_config
from flarewatch.data.records import RECORD_KINDS
from flarewatch.service.kafka import client, wire
from flarewatch.service.kafka.topics import all_topics

PATIENCE = float(os.environ.get("FLAREWATCH_TEST_PATIENCE", 120))  # seconds
ROOT = Path(__file__).parents[1]
KINDS = tuple(RECORD_KINDS.values())
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
NO_WARM_UP = "from flarewatch.service import daemon; daemon.warm_up = lambda *_: None"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=PATIENCE, explain=str):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain. {explain()}"
        time.sleep(0.1)
    return result


def fetch(url):
    with DIRECT.open(url, timeout=10) as response:
        return response.read().decode()


class Broker:
    def __init__(self, folder, properties="", port=None):
        self.folder, self.port = folder, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "more.properties").write_text("group.min.session.timeout.ms=2000\n" + properties)
        self._environment = os.environ | {
            "KAFKA_PORT": str(self.port),
            "KAFKA_CONTROLLER_PORT": str(free_port()),
            "KAFKA_DIR": str(folder),
            "KAFKA_PROPERTIES": str(folder / "more.properties"),
        }

    def _script(self, verb):
        command = [ROOT / "scripts" / "kafka", verb]
        return subprocess.run(command, env=self._environment, stdout=subprocess.PIPE, check=True)

    def start(self):
        assert self._script("start").stdout.decode().strip() == self.address
        return self

    def stop(self):
        self._script("stop")

    def signal(self, number):
        os.kill(int((self.folder / "pid").read_text()), number)

    def kill(self):
        with suppress(ProcessLookupError, FileNotFoundError):
            self.signal(signal.SIGKILL)
        self.stop()  # waits until it has gone

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder / "data")


class Cluster:
    """Three brokers, each a controller too, with Kafka's own defaults for replication."""

    def __init__(self, folder):
        ports = [(free_port(), free_port()) for _ in range(3)]
        voters = ",".join(f"{i}@127.0.0.1:{port}" for i, (_, port) in enumerate(ports, 1))
        self.brokers = [
            Broker(
                folder / f"broker-{i}",
                f"""
                node.id={i}
                listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
                controller.quorum.voters={voters}
                offsets.topic.replication.factor=3
                transaction.state.log.replication.factor=3
                transaction.state.log.min.isr=2
                broker.heartbeat.interval.ms=2000
                broker.session.timeout.ms=9000
                """,
                port,
            )
            for i, (port, controller) in enumerate(ports, 1)
        ]
        self.address = ",".join(broker.address for broker in self.brokers)

    def __enter__(self):
        with ThreadPoolExecutor() as pool:  # none comes up without a majority
            list(pool.map(Broker.start, self.brokers))
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.__exit__()


class Daemon:
    """`patch` is Python code that runs in the daemon's process before it starts.

    Unless it is `warm`, it skips the warm-up, and loads only what its input needs.
    """

    def __init__(self, config, env=None, prefix=(), patch="", warm=False):
        self.config, self._prefix = config, prefix
        self._patch = patch if warm else f"{NO_WARM_UP}\n{patch}"
        self.address = load_config(config).metrics.listen
        self._log = config.with_suffix(".log")
        self._environment = os.environ | (env or {})
        self.start()

    def start(self):
        program = f"{self._patch}\nfrom flarewatch.cli import main\nmain()"
        command = [*self._prefix, sys.executable, "-c", program, "run", "--config", self.config]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, env=self._environment)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition, seconds=PATIENCE):
        def met():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(met, seconds, lambda: self.log)

    def page(self, name):
        return fetch(f"http://{self.address}/{name}")

    def metric(self, name, **labels):
        """The sum of the matching series, or None where there is none."""
        try:
            lines = self.page("metrics").splitlines(keepends=True)
        except OSError:
            return None
        families = text_string_to_metric_families("".join(x for x in lines if x.startswith(name)))
        samples = [s for family in families for s in family.samples if s.name == name]
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def ready(self):
        self.wait_for(lambda: self.metric("flarewatch_healthy"))
        return self

    def problems(self):
        return set(re.findall(r'flarewatch_problem{kind="(\w+)"} 1', self.page("metrics")))

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, errors=False):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log
        assert errors or "Traceback" not in self.log, self.log


class Site:
    """An installation with topics of its own. `top` and `tables` are TOML text."""

    def __init__(self, folder, broker=None, top="", tables="", kafka="", port=None):
        self.folder, self.top, self.tables = folder, top, tables
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        address = broker.address if broker else f"127.0.0.1:{free_port()}"
        self.kafka = f'bootstrap_servers = "{address}"\ntopic_prefix = "{self.prefix}"\n'
        self.kafka += f'group = "{self.prefix}"\n{kafka}'
        self._ports = {"a": port} if port else {}
        self._daemons = []
        self._reader = None
        self._read = {kind: [] for kind in (*KINDS, "dead-letters")}
        self.config = self.write_config()
        self.settings = load_config(self.config).kafka

    def write_config(self, host="a"):
        path = self.folder / f"{host}.toml"
        port = self._ports.setdefault(host, free_port())
        path.write_text(
            f'output = "{host}-results"\n{self.top}\n{self.tables}\n'
            f'[metrics]\nlisten = "127.0.0.1:{port}"\n[kafka]\n{self.kafka}\n'
        )
        return path

    def daemon(self, host="a", **options):
        self._daemons.append(Daemon(self.write_config(host), **options))
        return self._daemons[-1]

    def send(self, values, key=None, **options):
        """As an outside producer would; dictionaries go as JSON. Returns their number."""
        all_topics(self.settings)
        count = 0
        with client.producer(self.settings, linger_ms=20, **options) as producer:
            for count, value in enumerate(values, 1):  # noqa: B007
                value = json.dumps(value).encode() if isinstance(value, dict) else value
                producer.send(f"{self.prefix}.events", value, key)
        return count

    def send_messages(self, messages, key=None):
        return self.send((value for message in messages for value in wire.encode(message)), key)

    def published(self, timeout_ms=100):
        """All that a read-committed consumer has got so far, by topic."""
        if self._reader is None:
            topics = all_topics(self.settings)
            self._reader = client.consumer(self.settings, max_poll_records=10_000)
            self._reader.assign([TopicPartition(topics[kind], 0) for kind in self._read])
        for place, records in self._reader.poll(timeout_ms).items():
            kind = place.topic.removeprefix(f"{self.prefix}.")
            self._read[kind] += [json.loads(record.value) for record in records]
        return self._read

    def await_published(self, expected, daemon, seconds=PATIENCE):
        """Exactly these records, in order within each stream, even after the daemon's last."""
        enough = lambda got: all(len(got[kind]) >= len(expected[kind]) for kind in KINDS)  # noqa: E731
        daemon.wait_for(lambda: enough(self.published()), seconds)
        daemon.stop()
        assert_same(self.published(500), expected)

    def await_uncommitted_window(self):
        """Return the instant that the next window is written, ahead of its commit."""
        place = TopicPartition(f"{self.prefix}.windows", 0)
        with KafkaConsumer(bootstrap_servers=self.settings.bootstrap_servers) as spy:
            spy.assign([place])
            assert spy.poll(60_000)

    def kept(self, host="a"):
        return in_files(*sorted((self.folder / f"{host}-results").glob("????-??-??")))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon in self._daemons:
            daemon.kill()
        if self._reader is not None:
            self._reader.close()


def in_files(*folders):
    def lines(kind):
        paths = [folder / f"{kind}.jsonl" for folder in folders]
        return [
            line for path in paths if path.exists() for line in path.read_text().split("\n")[:-1]
        ]

    return {kind: [json.loads(line) for line in lines(kind)] for kind in KINDS}


def by_kind(records):
    return {
        kind: [json.loads(msgspec.json.encode(r)) for r in records if type(r) is record_type]
        for record_type, kind in RECORD_KINDS.items()
    }


def assert_same(got, expected):
    for kind in KINDS:
        ours, theirs = (
            sorted(records[kind], key=lambda record: (record["telescope"], record["target"]))
            for records in (got, expected)
        )
        assert [r["id"] for r in ours] == [r["id"] for r in theirs], f"other {kind}"
        for one, other in zip(ours, theirs, strict=True):
            differing = {key: (one[key], other[key]) for key in other if one[key] != other[key]}
            assert not differing, f"{kind} {one['id']} differs in {list(differing)}: {differing}"
