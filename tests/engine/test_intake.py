"""Whatever the messages, the intake accounts for each event and each run, however it is batched."""

import numpy as np
import pytest

from flarewatch.config.targets import Target
from flarewatch.data.messages import Events
from flarewatch.engine import state, steps
from flarewatch.engine.context import Context
from flarewatch.engine.intake import Intake
from nights import STREAM, in_batches, settings
from producer import wild_messages

CONTEXT = Context(STREAM, settings(), Target(), None, None)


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
