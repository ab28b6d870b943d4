"""How well the regressors predict, and how well a model's response describes fresh events."""

from pathlib import Path

import numpy as np
from markdown_table import print_table
from speed_regression import events
from threadpoolctl import threadpool_limits

from csea import grid, regression
from csea.model import Thrown, train_model
from flarewatch import simulation
from flarewatch.config import Config
from flarewatch.simulation.telescope import FEATURES
from flarewatch.workflows.training_set import read_training_set

FACT = Path(__file__).parents[3] / "shared" / "data" / "fact-dl2" / "gamma_5000.csv"
SEEDS = range(4)


def judged(name, splits):
    """RMS error, and the share of targets within the 68% interval."""
    errors, covered = [], []
    for (X, y), (fresh, true) in splits:
        model = getattr(regression, name)()
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        low, high = model.fit(X, y).predict_interval(fresh, 0.68)
        errors.extend(model.predict(fresh) - true)
        covered.extend((low < true) & (true < high))
    return f"{np.sqrt(np.mean(np.square(errors))):.3f}", f"{np.mean(covered):.0%}"


def regressors():
    fact = read_training_set([FACT], "MCorsikaEvtHeader.fTotalEnergy", "GeV", None, Config())
    X, y = np.column_stack(list(fact.features.values())), fact.log10_energy
    folds = [np.arange(len(y)) % 5 == k for k in range(5)]
    on_fact = [((X[~fold], y[~fold]), (X[fold], y[fold])) for fold in folds]
    on_toy = [(events(20_000, 0), events(20_000, 1))]
    for name in regression.__all__:
        yield f"`{name}`", *judged(name, on_fact), *judged(name, on_toy)


def trained(zenith, seed, n=100_000):
    table = simulation.training_table(n, zenith=zenith, seed=seed)
    thrown = Thrown(*simulation.thrown_numbers(n, 2.7, zenith)[:5])
    features, true = {name: table[name] for name in FEATURES}, np.log10(table["true_energy"])
    return train_model(features, true, zenith=table["zenith"], thrown=thrown)


def closure(model, zenith, index, seed, n=200_000):
    """Predicted over true rate, and chi-square a cell with the sampling errors of both sides."""
    spectrum, response = simulation.power_law(index, 1e-11), model.response(zenith)
    fresh = simulation.sample_events(n, spectrum, zenith, 100 + seed)
    cell = model.score(fresh, fresh["zenith"]).cell
    seen = np.bincount(cell[cell >= 0], minlength=len(response.matrix))
    flux = grid.power_law(index) * 1e-11 / grid.integral_above(index)
    rate = response.acceptance @ flux
    expected = response.matrix * flux * n / rate
    weight = expected.sum(axis=0) / np.maximum(response.simulated, 1e-9)
    rich = expected.sum(axis=1) > 100
    chi2 = (seen - expected.sum(axis=1))[rich] ** 2 / (expected @ (1 + weight))[rich]
    return rate / simulation.detected_rate(spectrum, zenith), chi2.mean()


def responses():
    for label, thrown, angles in [
        ("20", 20.0, [20.0]),
        ("0 to 55", (0, 55), [0.0, 20.0, 45.0, 55.0]),
    ]:
        models = [trained(thrown, seed) for seed in SEEDS]
        for zenith in angles:
            row = [label, f"{zenith:.0f}"]
            for index in (2.0, 2.7, 3.4):
                results = [closure(m, zenith, index, seed) for seed, m in enumerate(models)]
                ratio, chi2 = np.array(results).T
                row.append(f"{np.abs(ratio - 1).max():.1%}, {chi2.mean():.1f}")
            yield row


def uneven():
    """The flux that a model of a weighted, unevenly thrown simulation gives, over an even one's."""
    n, zenith, ratios = 1_000_000, (0, 55), []  # as precise, once thinned, as the even 100,000
    for seed in SEEDS:
        table = simulation.training_table(n, zenith=zenith, seed=seed)
        chance = np.clip(table["true_energy"] / 3, 0.1, 1) * np.where(table["zenith"] < 25, 0.5, 1)
        kept = np.random.default_rng(seed).random(n) < chance
        weighted = train_model(
            {name: table[name][kept] for name in FEATURES},
            np.log10(table["true_energy"][kept]),
            zenith=table["zenith"][kept],
            thrown=Thrown(*simulation.thrown_numbers(n, 2.7, zenith)[:5]),
            event_weight=1 / chance[kept],
        )
        even = trained(zenith, 10 + seed)
        ratios.append([flux(weighted, z) / flux(even, z) for z in (10.0, 30.0, 50.0)])
    yield [f"{low:.3f} to {high:.3f}" for low, high in np.sort(ratios, axis=0)[[0, -1]].T]


def flux(model, zenith):
    """Above 1 TeV, of a power law fitted to 50,000 fresh events; in arbitrary units."""
    fresh = simulation.sample_events(50_000, simulation.power_law(2.4), zenith, 99)
    cell, matrix = model.score(fresh, fresh["zenith"]).cell, model.response(zenith).matrix
    seen, indices = np.bincount(cell[cell >= 0], minlength=len(matrix)), np.arange(2, 3, 0.002)
    expected = np.array([matrix @ grid.power_law(index) for index in indices]) + 1e-30
    best = np.argmax(np.log(expected / expected.sum(axis=1, keepdims=True)) @ seen)
    return seen.sum() / expected[best].sum() * grid.integral_above(indices[best])


def main():
    with threadpool_limits(1):
        header = "Regressor", "FACT: RMS", "covered", "Toy: RMS", "covered"
        print_table("Error in log10 E, and coverage of the 68% interval", header, regressors())
        header = "Trained at, deg", "Observed at", "Index 2.0", "2.7", "3.4"
        print_table("Worst error of the rate, and mean chi-square a cell", header, responses())
        print_table(
            "Flux by a weighted simulation over an even one's", ["10 deg", "30", "50"], uneven()
        )


if __name__ == "__main__":
    main()
