"""Whatever the messages, the intake accounts for each event and each run, however it is batched."""

from dataclasses import replace

import numpy as np
import pytest

from flarewatch.config.targets import Target
from flarewatch.data.messages import BadData, EndOfInput, Events, RunStart, RunStop, Tick
from flarewatch.engine import state, steps
from flarewatch.engine.context import Context
from flarewatch.engine.intake import Intake
from nights import STREAM, T0, in_batches, settings

CONTEXT = Context(STREAM, settings(), Target(), None, None)


def wild_messages(rng):
    """Stretches of events and run messages, at times that mostly follow each other."""
    now, rate, share = T0, 10 ** rng.uniform(-1.7, 0.7), rng.choice([0.3, 0.3, 1])
    sent, number, with_ids, directions = [], 0, rng.random() < 0.5, rng.random() < 0.2
    for _ in range(30):
        wrong = rng.choice([-1, 1]) * 10 ** rng.uniform(0, 5.5) * (rng.random() < 0.25)
        match rng.choice(["events"] * 6 + ["start", "stop", "tick", "pause", "again", "bad"]):
            case "events":
                length = 10 ** rng.uniform(0, 2.5)
                time = np.sort(rng.uniform(now, now + length, rng.poisson(rate * length))) + wrong
                time += rng.normal(0, rng.choice([0, 0, 3, 20]), len(time))
                on = rng.random(len(time)) < rng.choice([share] * 6 + [0, 1])
                energy = rng.choice([1] * 20 + [1000]) * 0.3 * (1 + rng.pareto(1.7, len(time)))
                ids = sum(map(len, sent)) + np.arange(len(time)) if with_ids else None
                sent.append(Events(STREAM, time, on, energy, event_id=ids))
                if directions:
                    sent[-1] = replace(sent[-1], ra=energy % 1, dec=energy % 1)
                yield sent[-1]
                now += length
            case "start":
                number += rng.choice([1, 1, 1, 0, -1])
                gaps = ((now + 20, now + 50),) * (rng.random() < 0.2)
                unusable = "a test" if rng.random() < 0.1 else None
                alpha = 0.2 if rng.random() < 0.5 else None
                yield RunStart(
                    STREAM, int(number), now + wrong, 1, alpha, None, gaps, unusable=unusable
                )
            case "stop":
                yield RunStop(STREAM, int(number), now + wrong)
            case "bad":
                yield BadData(STREAM, now - 20, now + abs(wrong), "a test")
            case "tick":
                yield Tick(STREAM, 10 ** rng.uniform(1, 4))
            case "pause":
                now += 10 ** rng.uniform(0, 4.7)
            case "again" if sent:
                yield sent[rng.integers(len(sent))]
    yield EndOfInput(STREAM)


def summary(step):
    if isinstance(step, steps.Slice):
        data, new = step.dataset, step.new
        events = new.n_on + new.n_off if step.sky is None else len(step.sky.time)
        return "slice", step.observation, data.start, data.stop, new.livetime, events, data.n_off
    if isinstance(step, steps.RunOpened):
        return "open", step.observation
    if isinstance(step, steps.RunClosed):
        return "close", step.observation, step.start, step.stop, step.quality
    return (step,)


def through_intake(messages, restarts=None):
    intake, made = Intake(), []
    for message in messages:
        made += map(summary, intake.update(CONTEXT, message))
        if restarts is not None and restarts.random() < 0.1:
            intake = state.unpack(state.pack(STREAM, state.Stages(intake)), None)[1].intake
    return made, intake.counts()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_every_event_and_observation_is_accounted_for(seed):
    rng = np.random.default_rng(seed)
    messages = list(wild_messages(rng))
    made, (accepted, dropped) = through_intake(messages)
    sent = sum(len(message) for message in messages if isinstance(message, Events))
    assert accepted + sum(dropped.values()) == sent
    assert accepted == sum(step[5] for step in made if step[0] == "slice")

    open_now = set()
    for kind, *details in made:
        if kind == "open":
            open_now.add(details[0])
        elif kind == "close":
            open_now.remove(details[0])
        elif kind == "slice" and details[3]:
            assert details[0] in open_now and 0 < details[3] <= details[2] - details[1] + 1e-6
    assert not open_now
    assert through_intake(in_batches(messages, rng, 4), rng) == (made, (accepted, dropped))
