from csea import compiled
from flarewatch.config import Config
from flarewatch.engine import Engine
from flarewatch.io.readers import read_messages
from flarewatch.service.warm_up import warm_up
from flarewatch.simulation import Flare, Night, Source, simulate_night
from nights import alerts, settings, toy_model


def test_the_warm_up_calls_every_compiled_loop_that_a_flare_needs(monkeypatch, shared_data):
    source = Source(flares=[Flare(600, 300, factor=8, index_change=-0.5)])
    real = read_messages((shared_data / "hess" / "flare").glob("*33789.fits.gz"), Config())
    messages = [*real, *simulate_night([source], Night(runs=1, run_length=900))]
    model, called = toy_model(), set()
    noting = property(lambda loop: called.add(loop.__name__) or loop.dispatcher)
    monkeypatch.setattr(compiled._Loop, "__call__", noting)
    warm_up(Config(), model)
    rehearsed = called.copy()

    engine = Engine(settings({"rate": 0.1}), model)
    records = [record for message in messages for record in engine.process(message)]
    assert alerts(records + engine.finish()) and called == rehearsed != set()
