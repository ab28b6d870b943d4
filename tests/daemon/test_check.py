import pytest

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
