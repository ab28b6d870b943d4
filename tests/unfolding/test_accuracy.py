"""Small versions of scripts/benchmarks/accuracy.py."""

import numpy as np

from csea import CSEA
from csea.distances import cumulative, ks
from csea.model import train_model
from flarewatch.config.simulation import Simulation
from flarewatch.simulation import (
    FEATURES,
    detected_density,
    power_law,
    sample_events,
    training_table,
    with_bump,
    with_cutoff,
)
from flarewatch.workflows.observed import Observed
from flarewatch.workflows.training_set import TrainingSet
from flarewatch.workflows.unfolding import unfold_by_retraining, unfold_with_model

SPECTRA = (
    power_law(2),
    power_law(3.4),
    with_cutoff(power_law(2.7), 3),
    with_bump(power_law(2.7), 2, 1),
)


def features(events):
    return {name: events[name] for name in FEATURES}


def matrix(events):
    return np.column_stack(list(features(events).values()))


def observe(events):
    return Observed(features(events), events["zenith"], np.ones(len(events["zenith"]), bool), [])


def distance(record, spectrum, zenith=20.0):
    x = np.array(record.log10_energy)
    return ks(x, np.array(record.density), detected_density(spectrum, x, zenith))


def test_the_default_method_is_more_accurate_than_csea():
    simulated = training_table(20_000, zenith=20.0)
    true, x = np.log10(simulated["true_energy"]), np.linspace(-2, 3, 1000)
    model = train_model(features(simulated), true)
    rival = CSEA(random_state=0).fit(matrix(simulated), true)
    ours, theirs = [], []
    for seed, spectrum in enumerate(SPECTRA, 1):
        events = sample_events(20_000, spectrum, seed=seed)
        ours.append(
            distance(unfold_with_model("likelihood", model, observe(events), 0.2), spectrum)
        )
        truth = cumulative(x, detected_density(spectrum, x))
        theirs.append(np.abs(rival.unfold(matrix(events)).cdf(x) - truth).max())
    # The true energies themselves would be 0.87 / sqrt(20,000) = 0.006 off.
    assert np.mean(ours) < 0.01
    # Over seeds this is 0.47 +- 0.06. With five times the training events it is 0.63.
    assert np.mean(ours) / np.mean(theirs) < 0.8


def test_retraining_follows_the_zenith_angle_of_the_observation():
    simulated = training_table(10_000, zenith=(0.0, 55.0))
    true = np.log10(simulated["true_energy"])
    events = observe(sample_events(2000, power_law(2.7), zenith=45.0, seed=1))

    def error(zenith):
        training = TrainingSet(
            features(simulated), true, zenith, None, Simulation(), None, True, []
        )
        record = unfold_by_retraining("csea", training, "simulated.csv", events, 0.2)
        return distance(record, power_law(2.7), 45.0)

    assert error(simulated["zenith"]) < error(None) / 2
