import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from command import flarewatch
from flarewatch.service.kafka import client
from flarewatch.service.kafka.publish import publish
from nights import STREAM, plain_events, run
from rig import Broker, by_kind, free_port

PASSWORD = "correct-horse-battery"


def certificate(openssl, path):
    key = path.with_suffix(".key")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [openssl, *request.split(), "-keyout", key, "-out", path], check=True, capture_output=True
    )
    path.with_suffix(".both").write_text(key.read_text() + path.read_text())


def guarded_broker(folder):
    """Its only door for clients needs TLS and a password; `guest` has no rights."""
    port, inner, controller = free_port(), free_port(), free_port()
    login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required"
    properties = f"""
        listeners=SASL_SSL://127.0.0.1:{port},PLAINTEXT://127.0.0.1:{inner},\\
            CONTROLLER://127.0.0.1:{controller}
        controller.quorum.voters=1@127.0.0.1:{controller}
        listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
        ssl.keystore.type=PEM
        ssl.keystore.location={folder}/broker.both
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
        listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram};
        listener.name.sasl_ssl.plain.sasl.jaas.config={login} \\
            user_flarewatch="{PASSWORD}" user_guest="{PASSWORD}";
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:flarewatch
    """
    return Broker(folder / "broker", properties, port)


def add_station(admin, prefix):
    """A SCRAM user with the rights that docs/kafka.md lists, and no others."""
    credential = UserScramCredentialUpsertion("station", "SCRAM-SHA-512", PASSWORD)
    assert not any(admin.alter_user_scram_credentials([credential]).values())
    rights = {
        ("TOPIC", f"{prefix}."): ("READ", "WRITE", "DESCRIBE_CONFIGS", "CREATE"),
        ("GROUP", prefix): ("READ",),
        ("TRANSACTIONAL_ID", f"{prefix}.state."): ("WRITE",),
    }
    for (kind, name), operations in rights.items():
        resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType.PREFIXED)
        allow = ACLPermissionType.ALLOW
        admin.create_acls(
            [ACL("User:station", "*", ACLOperation[o], allow, resource) for o in operations]
        )


def test_sasl_over_tls(tool, tmp_path, make_site):
    tool("java"), tool("mvn")
    for name in ("broker.pem", "stranger.pem"):
        certificate(tool("openssl"), tmp_path / name)
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n")
    (tmp_path / "wrong").write_text(PASSWORD[::-1])
    settings = """
        tls = { ca = "broker.pem" }
        sasl = { mechanism = "PLAIN", username = "flarewatch", password = { file = "password" } }
    """
    with guarded_broker(tmp_path) as broker:
        site = make_site(broker, kafka=settings)
        with client.admin(site.settings) as admin:
            add_station(admin, site.prefix)
        site.kafka = site.kafka.replace(
            'mechanism = "PLAIN", username = "flarewatch"', 'username = "station"'
        )
        site.kafka = site.kafka.replace('file = "password"', 'env = "SECRET"')
        daemon = site.daemon("b", env={"SECRET": PASSWORD})
        faults = {
            "CERTIFICATE_VERIFY_FAILED": ("broker.pem", "stranger.pem"),
            "nvalid username or password": ('"password"', '"wrong"'),
            "Authorization": ('"flarewatch"', '"guest"'),
        }
        with ThreadPoolExecutor() as pool:  # each takes seconds to give up
            complaints = {
                cause: pool.submit(complaint, site.config, *change)
                for cause, change in faults.items()
            }
            events = plain_events((200, 1, 2.7))
            assert publish([events], site.settings) == {STREAM: len(events)}
            site.await_published(by_kind(run([events])), daemon)
            secret = os.environ | {"SECRET": PASSWORD}
            assert (
                "permissions" in flarewatch("check", "--config", daemon.config, env=secret).stdout
            )
    for cause, future in complaints.items():
        assert cause in future.result()
        assert PASSWORD not in future.result() and PASSWORD[::-1] not in future.result()
    assert PASSWORD not in daemon.log


def complaint(config, right, wrong):
    changed = config.with_name(wrong.strip('"') + ".toml")
    changed.write_text(config.read_text().replace(right, wrong))
    return flarewatch("check", "--config", changed, status=2).stderr
