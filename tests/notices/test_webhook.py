import json
import socket
import threading
import time
from contextlib import suppress

import pytest
from msgspec.structs import replace

from command import flarewatch
from flarewatch.config.notices import Notices
from flarewatch.data.errors import InputError
from flarewatch.data.records import iso_time
from flarewatch.notices import Notifier, webhook_url
from flarewatch.notices.webhook import DeliveryError, Notice, post
from flarewatch.notices.wording import episode_path


@pytest.fixture
def alert(alert):
    """Recent enough to be current."""
    return replace(alert, time=iso_time(time.time() // 60 * 60))


ODD_NAME = '<b>&"=1+1'


def test_an_alert_is_sent_once_however_often_it_is_submitted(receiver, alert, tmp_path):
    settings = Notices(webhook=receiver.url, link="https://grafana.example/d/flarewatch")
    for _ in range(2):
        with Notifier(settings, tmp_path) as notifier:
            notifier.submit(alert)
            notifier.submit(alert)
    key, body = receiver.take()
    assert receiver.requests.empty()
    assert key == body["id"] == alert.id
    assert (body["flux"], body["tense"], body["link"]) == (alert.flux, "current", settings.link)
    assert body["text"].startswith("FLARE: Mrk 421")


def test_without_a_webhook_only_the_gcn_notice_is_written(alert, tmp_path):
    with Notifier(Notices(), tmp_path) as notifier:
        notifier.submit(replace(alert, id=f"../{ODD_NAME}", target=ODD_NAME))
    [path] = tmp_path.iterdir()
    assert "00000-0-initial-" in path.name
    assert json.loads(path.read_text())["event_name"] == ODD_NAME


@pytest.mark.parametrize("status", [500, 429, 404, 302])
def test_failures_are_retried_in_order_under_one_id(receiver, alert, tmp_path, caplog, status):
    receiver.answers = [status, status]
    with Notifier(Notices(webhook=receiver.url), tmp_path) as notifier:
        notifier.submit(alert)
        notifier.submit(replace(alert, id="second", type="end"))
        assert [receiver.take()[0] for _ in range(4)] == [alert.id] * 3 + ["second"]
    assert notifier.pending == 0
    assert f"HTTP {status}" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_silent_receiver_times_out_and_holds_up_no_alert(receiver, alert, tmp_path):
    receiver.awake.clear()
    with Notifier(Notices(webhook=receiver.url, timeout=0.2), tmp_path) as notifier:
        notifier.submit(alert)
        assert receiver.take()[0] == receiver.take()[0] == alert.id
        notifier.submit(replace(alert, id="second", type="end"))
    assert notifier.pending == 2


def test_notices_survive_a_restart(receiver, alert, tmp_path):
    receiver.usual_answer = 503
    with Notifier(Notices(webhook=receiver.url), tmp_path, "archival") as notifier:
        notifier.submit(alert)
    assert notifier.pending == 1
    receiver.usual_answer = 200
    with Notifier(Notices(webhook=receiver.url), tmp_path) as notifier:
        pass
    assert notifier.pending == 0
    key, body = receiver.requests.queue[-1]
    assert key == f"archival-{alert.id}"
    assert body["text"].startswith("[ARCHIVAL")


def test_a_refused_notice_is_tried_again_and_holds_up_only_its_episode(receiver, alert, tmp_path):
    receiver.usual_answer = 503
    with Notifier(Notices(webhook=receiver.url), tmp_path) as notifier:
        notifier.submit(alert)
        notifier.submit(replace(alert, id="its-end", type="end"))
        notifier.submit(replace(alert, id="another", episode="another", type="retraction"))
    receiver.requests.queue.clear()
    receiver.answers, receiver.usual_answer = [400], 200
    with Notifier(Notices(webhook=receiver.url), tmp_path):
        assert [receiver.take()[0] for _ in range(4)] == [alert.id, "another", alert.id, "its-end"]


def test_what_can_never_be_sent_is_set_aside_and_reported(receiver, alert, tmp_path, monkeypatch):
    monkeypatch.setattr("flarewatch.notices.outbox.REFUSAL_SECONDS", 0)
    (tmp_path / "pending").mkdir()
    (tmp_path / "pending" / "2026.json").write_text('{"format_version": 2}')
    receiver.answers = [400]
    with Notifier(Notices(webhook=receiver.url), tmp_path) as notifier:
        notifier.submit(alert)
        notifier.submit(replace(alert, id="second", type="end"))
    assert [key for key, _ in receiver.requests.queue] == [alert.id, "second"]
    assert len(list((tmp_path / "refused").iterdir())) == 2
    assert "format_version" in notifier.refusals[0] and "HTTP 400" in notifier.refusals[1]


def test_the_time_out_holds_for_a_receiver_that_drips(alert):
    def drip(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            for _ in range(1000):
                connection.sendall(b"x")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        receiver = threading.Thread(target=drip, args=(listener,), daemon=True)
        receiver.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(DeliveryError, match="no answer within 1 s"):
            post(url, Notice(alert=alert, tense="test", created=alert.time), Notices(timeout=1))
        receiver.join(20)
        assert not receiver.is_alive(), "the connection was left open"


def test_an_old_alert_is_archival_and_each_links_to_its_episode(receiver, alert, tmp_path):
    old = replace(alert, id="old", time=iso_time(time.time() - 365 * 86400))
    with Notifier(Notices(webhook=receiver.url), tmp_path, page="https://f.example/") as notifier:
        notifier.submit(old)
    body = receiver.take()[1]
    assert body["tense"] == "archival" and body["text"].startswith("[ARCHIVAL")
    assert body["link"] == body["page"] == f"https://f.example/{episode_path(old)}"
    [notice] = tmp_path.glob("*.json")
    assert json.loads(notice.read_text())["alert_tense"] == "archival"


def test_a_name_stays_text_in_chat(receiver, alert, tmp_path):
    settings = Notices(webhook=receiver.url, format="slack", link="https://g.example/d?a=1&b=2")
    with Notifier(settings, tmp_path) as notifier:
        notifier.submit(replace(alert, id="λ\n1", target=ODD_NAME, telescope="``` <!channel>"))
    _, quoted, link = receiver.take()[1]["text"].split("```")
    assert "FLARE: &lt;b&gt;&amp;\"=1+1 (''' &lt;!channel&gt;)" in quoted
    assert link == "\n<https://g.example/d?a=1&amp;b=2|Plots>"


def test_the_url_may_come_from_a_file_or_the_environment(receiver, tmp_path, monkeypatch):
    (tmp_path / "url").write_text(f"{receiver.url}\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("HOOK", receiver.url)
    assert webhook_url(Notices(webhook_file=tmp_path / "url")) == receiver.url
    assert webhook_url(Notices(webhook_env="HOOK")) == receiver.url
    assert "s3cret" not in repr(Notices(webhook=receiver.url))
    with pytest.raises(InputError, match="webhook_file"):
        webhook_url(Notices(webhook_file=tmp_path / "missing"))
    with pytest.raises(InputError, match="webhook_env"):
        webhook_url(Notices(webhook_env="FLAREWATCH_NOT_SET"))


@pytest.mark.parametrize(
    "url", ["127.0.0.1/s3cret", "file:///s3cret", "http://a:s3cret@127.0.0.1/", "http://a/s3cret b"]
)
def test_an_unusable_url_is_refused_without_being_shown(url):
    with pytest.raises(InputError) as refusal:
        webhook_url(Notices(webhook=url))
    assert "s3cret" not in str(refusal.value)


def test_test_alert_is_marked_and_reports_failure(receiver, tmp_path):
    config = tmp_path / "flarewatch.toml"
    config.write_text(f'[notices]\nwebhook = "{receiver.url}"\nformat = "gcn"\n')
    flarewatch("test-alert", "--config", config)
    assert receiver.take()[1]["alert_tense"] == "test"
    receiver.answers = [403]
    failure = flarewatch("test-alert", "--config", config, status=2).stderr
    assert "HTTP 403" in failure
    assert "s3cret" not in failure
    config.write_text("")
    assert "names no webhook" in flarewatch("test-alert", "--config", config, status=2).stderr
