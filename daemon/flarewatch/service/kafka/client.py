"""Connections to the broker, with the settings that exactly-once processing needs."""

import logging
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    CommitFailedError,
    InvalidSessionTimeoutError,
    KafkaError,
    KafkaTimeoutError,
    MessageSizeTooLargeError,
    ProducerFencedError,
    RecordListTooLargeError,
    RequestTimedOutError,
)
from kafka.net.compat import KafkaNetClient

from flarewatch.config.service import Kafka
from flarewatch.data.errors import InputError
from flarewatch.service.kafka.batches import limit_unpacking

TIMEOUT_MS = 10_000
MAX_STATE_BYTES = 90 * 2**20  # just under the largest request that a broker takes

KafkaRecord = Any
Confirmation = Any


class BrokerError(InputError):
    """The broker is away or refuses. The daemon tries again; other commands give up."""


class _LastComplaint(logging.Handler):
    """The client only logs why it cannot connect, and then raises a bare time-out."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        for cause in record.args or ():
            timed_out = isinstance(cause, KafkaTimeoutError | RequestTimedOutError)
            if (
                record.name == "kafka.net.manager"
                and isinstance(cause, Exception)
                and not timed_out
            ):
                self.text = str(cause)


_complaint = _LastComplaint(logging.WARNING)
logging.getLogger("kafka").addHandler(_complaint)
logging.getLogger("kafka").propagate = False


@contextmanager
def explained(settings: Kafka) -> Iterator[None]:
    """Turn the client's errors into one that says what to check."""
    _complaint.text = ""
    try:
        yield
    except (ProducerFencedError, CommitFailedError) as error:
        raise BrokerError("Another daemon has taken over a partition.") from error
    except InvalidSessionTimeoutError as error:
        raise InputError(
            f"The broker refuses kafka.session_timeout = {settings.session_timeout:g}. Keep it "
            "within the broker's group.min.session.timeout.ms and group.max.session.timeout.ms, "
            "by default 6 to 1800 s."
        ) from error
    except KafkaError as error:
        # The refusal of one record can also come wrapped in the failure of the next.
        too_large = MessageSizeTooLargeError | RecordListTooLargeError
        if any(isinstance(part, too_large) for part in (error, error.__cause__, *error.args)):
            raise BrokerError(
                f"Kafka refuses a record as too large ({error}). Raise max.message.bytes of the "
                f"state topic to {MAX_STATE_BYTES}; `flarewatch check` tells if it is less."
            ) from error
        timed_out = isinstance(error, KafkaTimeoutError) and _complaint.text
        cause = _complaint.text if timed_out else str(error)
        if settings.sasl and "disconnected" in cause:  # over TLS the broker's last words get lost
            cause += ", as happens after an invalid username or password"
        raise BrokerError(
            f"Kafka at {settings.bootstrap_servers}: {cause}. Check that the broker runs, and "
            "the address, TLS, SASL and permissions under [kafka]."
        ) from error


def connection(settings: Kafka) -> dict[str, Any]:
    """What every client needs. It reads the secrets anew, so that they can be rotated."""
    transport = "PLAINTEXT" if settings.tls is None else "SSL"
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "client_id": "flarewatch",
        "bootstrap_timeout_ms": TIMEOUT_MS // 2,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
    }
    if tls := settings.tls:
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=tls.ca)
            if tls.certificate:
                context.load_cert_chain(tls.certificate, tls.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (tls.ca, tls.certificate, tls.key) if path)
            raise InputError(
                f"{files}: {error.strerror}. [kafka.tls] needs readable, unencrypted PEM files."
            ) from error
    if sasl := settings.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.read()
    return options


def _connect(kind: Callable[..., Any], settings: Kafka, **options: Any) -> Any:
    """A client that fails to connect would leave its thread and sockets behind, at every try."""
    with ExitStack() as unless_connected:

        def network(**config: Any) -> KafkaNetClient:
            return unless_connected.enter_context(closing(KafkaNetClient(**config)))

        connected = kind(**connection(settings), kafka_client=network, **options)
        unless_connected.pop_all()
    return connected


def admin(settings: Kafka) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, request_timeout_ms=TIMEOUT_MS)


def consumer(settings: Kafka, **options: Any) -> KafkaConsumer:
    limit_unpacking()
    options.setdefault("auto_offset_reset", "earliest")
    return _connect(
        KafkaConsumer,
        settings,
        enable_auto_commit=False,
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        metrics_enabled=False,
        **options,
    )


def producer(settings: Kafka, **options: Any) -> KafkaProducer:
    return _connect(
        KafkaProducer,
        settings,
        enable_idempotence=True,
        allow_auto_create_topics=False,
        max_request_size=MAX_STATE_BYTES,
        batch_size=500_000,
        max_block_ms=2 * TIMEOUT_MS,
        retry_backoff_ms=20,  # paid whenever a transaction follows close on the last
        metrics_enabled=False,
        **options,
    )


def abandon(producer: KafkaProducer) -> None:
    """Stop a producer without waiting. Its own `close` gives up first while writes are pending."""
    producer._sender.force_close()
    with suppress(KafkaError):
        producer.close(timeout=1)


def side_by_side(calls: Sequence[Callable[[], None]]) -> None:
    """Make the calls at once, and wait a limited time: a commit itself would wait for ever."""

    def make(call: Callable[[], None], outcome: Future[None]) -> None:
        try:
            call()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    outcomes: list[Future[None]] = [Future() for _ in calls]
    for call, outcome in zip(calls, outcomes, strict=True):
        # An executor's threads would hold up the exit.
        threading.Thread(target=make, args=(call, outcome), daemon=True).start()
    if wait(outcomes, 2 * TIMEOUT_MS / 1000).not_done:
        raise KafkaTimeoutError("a transaction got no answer")
    for outcome in outcomes:
        outcome.result()
