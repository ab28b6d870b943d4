import signal

import numpy as np

from csea.model import train_model
from flarewatch import simulation
from flarewatch.data.messages import EndOfInput, RunStop
from flarewatch.data.records import iso_time
from flarewatch.service.kafka import wire
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import toy_model
from rig import assert_same


def test_a_new_model_takes_over_at_the_next_run(broker, make_site, tmp_path):
    table = simulation.training_table(10_000, seed=5)
    fewer = {name: table[name] for name in simulation.FEATURES[:-1]}
    old = toy_model()
    new = train_model(fewer, np.log10(table["true_energy"]), zenith=table["zenith"])
    old.save(tmp_path / "model.csea")
    sources = [Source("flaring", flares=[Flare(100, 2000, 8)]), Source("steady")]
    night = simulate_night(sources, Night(runs=2, run_length=600, pause=600))
    boundary = next(message.stop for message in night if isinstance(message, RunStop))
    baselines = "".join(f"[targets.{s.target}]\nbaseline = {{ rate = 0.12 }}\n" for s in sources)
    site = make_site(broker, 'model = "model.csea"', baselines)

    def send(messages):
        site.send(value for message in messages for value in wire.encode(message))

    send(night[:12])
    daemon = site.daemon()
    daemon.wait_for(lambda: site.published()["alerts"])

    (tmp_path / "model.csea").write_bytes(b"half a model")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: daemon.metric("flarewatch_reload_failed") == 1)
    assert "Keeping the old" in daemon.log and "model.csea" in daemon.log
    new.save(tmp_path / "model.csea")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: daemon.metric("flarewatch_reload_failed") == 0)

    send([*night[12:], *(EndOfInput(message.stream) for message in night[:2])])
    daemon.wait_for(lambda: len(site.published()["runs"]) == 4)
    daemon.stop()
    published = site.published(500)
    for window in published["windows"]:
        assert window["model"] == (old if window["stop"] <= iso_time(boundary) else new).id
    opened = [alert["target"] for alert in published["alerts"] if alert["type"] != "update"]
    assert opened == ["flaring"] and not published["dead-letters"]
    last = [window for window in published["windows"] if window["target"] == "flaring"][-1]
    assert last["episode"] == published["alerts"][0]["episode"]
    assert_same(site.kept(), published)
