import pytest
from kafka import KafkaAdminClient

from flarewatch.data.errors import InputError
from flarewatch.service.check import check
from rig import free_port


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('watch = "."', "Set `output`"),
        ('watch = "absent"\noutput = "out"', "not a readable folder"),
        ('output = "flarewatch.toml/out"', "cannot be written"),
        ('model = "absent.csea"', "absent.csea"),
        ('[metrics]\nlisten = "9464"', "HOST:PORT"),
        ('[kafka]\nbootstrap_servers = "kafka://localhost"', "HOST:PORT"),
        ('[kafka]\ntopic_prefix = "a b"', "topic_prefix"),
        ('[kafka.tls]\nca = "absent.pem"', "absent.pem"),
        ('[kafka.sasl]\nusername = "u"\npassword = { env = "UNSET_SECRET" }', "UNSET_SECRET"),
        ('[kafka.sasl]\nusername = "u"\npassword = "hunter2"', "kafka.sasl.password"),
        ('[kafka.sasl]\nmechanism = "PLAIN"\nusername = "u"\npassword = { env = "P" }', "clear"),
    ],
)
def test_check_names_what_is_wrong(tmp_path, text, complaint):
    path = tmp_path / "flarewatch.toml"
    if "[metrics]" not in text:
        text += f'\n[metrics]\nlisten = "127.0.0.1:{free_port()}"'
    path.write_text(text)
    with pytest.raises(InputError) as refusal:
        list(check(path))
    assert complaint in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_session_time_out_that_the_broker_refuses(broker, make_site):
    site = make_site(broker, kafka="session_timeout = 1")
    with pytest.raises(InputError, match=r"group\.min\.session\.timeout\.ms"):
        list(check(site.config))
    daemon = site.daemon()
    assert daemon.process.wait(90) == 2 and "kafka.session_timeout = 1" in daemon.log


def test_check_waits_for_the_settings_of_a_new_topic(broker, make_site, monkeypatch):
    """A broker can list a topic a moment before it can describe it."""
    describe, early = KafkaAdminClient.describe_configs, [{"topic": {}}]
    monkeypatch.setattr(
        KafkaAdminClient,
        "describe_configs",
        lambda *args, **options: early.pop() if early else describe(*args, **options),
    )
    assert "0 saved stream" in list(check(make_site(broker).config))[-1] and not early
