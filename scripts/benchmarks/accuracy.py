"""KS distance to the true spectrum: the default method beside its rivals.

python scripts/benchmarks/accuracy.py                  # the table
python scripts/benchmarks/accuracy.py --tune [RIVAL]   # the search, on other seeds, behind CHOSEN
"""

import sys
from functools import cache
from itertools import product

import numpy as np
import pyunfold
from markdown_table import print_table
from scipy.interpolate import PchipInterpolator
from scipy.optimize import minimize
from sklearn.ensemble import RandomForestClassifier

from csea import CSEA, DSEA, CombinedCalibration, KernelDensity, MondrianForestRegressor
from csea.counts import Counts
from csea.distances import cumulative
from csea.likelihood import unfold_likelihood
from csea.model import train_model
from csea.unfolding.discrete import unfold_ibu, unfold_run
from csea.unfolding.problem import Problem
from csea.unfolding.steps import Stopping
from flarewatch import simulation
from flarewatch.simulation import power_law, with_bump, with_cutoff

FORMULAS = {
    "Index 2.0": (power_law, [2.0]),
    "Index 3.4": (power_law, [3.4]),
    "Cut-off": (lambda index, cutoff: with_cutoff(power_law(index), cutoff), [2.7, 3.0]),
    "Bump": (lambda index, *bump: with_bump(power_law(index), *bump), [2.7, 2.0, 1.0, 0.15]),
}
SPECTRA = {name: formula(*numbers) for name, (formula, numbers) in FORMULAS.items()}
N_TRAINING, N_OBSERVED, ZENITH = 100_000, 20_000, 20.0
GRID = np.linspace(-2, 3, 5001)
SEEDS, MORE_SEEDS, TUNING_SEED = range(3), range(25), 1000


def matrix(events):
    return np.column_stack([events[name] for name in simulation.FEATURES])


class Training:
    """One simulation at index 2.7, which every method is given."""

    def __init__(self, seed):
        events = simulation.training_table(N_TRAINING, 2.7, ZENITH, seed)
        self.features = {name: events[name] for name in simulation.FEATURES}
        self.X, self.y = matrix(events), np.log10(events["true_energy"])
        self.model = train_model(self.features, self.y)
        self.response = self.model.response()

    def counts(self, events):
        cell = self.model.score(events).cell
        return Counts(np.bincount(cell[cell >= 0], minlength=len(self.response.matrix)) * 1.0)


def smooth_cdf(edges, probabilities):
    """A histogram's distribution function as a monotone cubic, so that its steps cost it little."""
    curve = PchipInterpolator(edges, np.r_[0, probabilities.cumsum()] / probabilities.sum())
    return curve(GRID.clip(edges[0], edges[-1]))


def every_iteration(unfolding, max_iter):
    history = [*unfolding.history, *[unfolding.history[-1]] * max_iter][:max_iter]
    return [smooth_cdf(unfolding.edges, iteration.probabilities) for iteration in history]


# Each method takes the training and its settings. It returns a function from observed events to
# distribution functions on GRID, one for each iteration at which it could be stopped.


def likelihood(training):
    def unfold(events):
        spectrum = unfold_likelihood(training.response, training.counts(events))
        x = spectrum.log10_energy
        return [np.interp(GRID, x, cumulative(x, spectrum.density))]

    return unfold


def true_energies(training):
    return lambda events: [np.sort(events["true_energy"]).searchsorted(10**GRID) / N_OBSERVED]


def oracle(training):
    """Knows the true energies, the effective area and the formula, and fits only its numbers."""

    def unfold(events):
        formula, start = events["formula"]
        energies = np.log10(events["true_energy"])

        def density(numbers):
            return simulation.detected_density(formula(*numbers), GRID, ZENITH)

        def cost(numbers):
            return -np.log(np.interp(energies, GRID, density(numbers))).sum()

        return [cumulative(GRID, density(minimize(cost, start, method="Nelder-Mead").x))]

    return unfold


def dsea(training, leaf, max_iter=5, **settings):
    forest = RandomForestClassifier(30, min_samples_leaf=leaf, max_samples=0.5, max_features=3)
    fitted = DSEA(forest, max_iter=max_iter, random_state=0, **settings).fit(training.X, training.y)
    return lambda events: every_iteration(fitted.unfold(matrix(events)), max_iter)


def csea(
    training,
    factor=0.5,
    uncertainty="additive",
    calibrated=False,
    scaling="relevance",
    max_iter=5,
    **settings,
):
    density = KernelDensity("robust", kernel="epanechnikov", factor=factor, uncertainty=uncertainty)
    calibration = CombinedCalibration() if calibrated else None
    forest = MondrianForestRegressor(30, scaling=scaling)
    fitted = CSEA(
        forest, density, calibration=calibration, max_iter=max_iter, random_state=0, **settings
    ).fit(training.X, training.y)
    return lambda events: every_iteration(fitted.unfold(matrix(events)), max_iter)


def ibu(training, width, prior, max_iter=40):
    def unfold(events):
        problem = Problem.from_response(training.response, training.counts(events), width)
        start = problem.training if prior == "training" else None
        return every_iteration(unfold_ibu(problem, start, None, Stopping(max_iter, 0)), max_iter)

    return unfold


def run(training, width, freedom):
    def unfold(events):
        problem = Problem.from_response(training.response, training.counts(events), width)
        result = unfold_run(problem, freedom)
        return [smooth_cdf(result.edges, result.probabilities)]

    return unfold


def py_unfold(training, bins, prior, max_iter=15):
    """On the default model's predicted energies, the best single observable at hand."""
    edges = np.linspace(*np.quantile(training.y, [1e-4, 1 - 1e-4]), bins + 1)

    def histogram(*values):
        return np.histogramdd([v.clip(edges[0], edges[-1]) for v in values], [edges] * len(values))[
            0
        ]

    simulated = histogram(training.model.score(training.features).energy, training.y)
    seen, totals = simulated.any(axis=1), np.maximum(simulated.sum(axis=0), 1)

    def unfold(events):
        counts = histogram(training.model.score(events).energy)[seen]
        steps = pyunfold.iterative_unfold(
            data=counts,
            data_err=np.sqrt(counts),
            response=simulated[seen] / totals,
            response_err=np.sqrt(simulated[seen]) / totals,
            efficiencies=np.ones(bins),
            efficiencies_err=np.zeros(bins),
            prior=totals / totals.sum() if prior == "training" else None,
            ts_stopping=0,
            max_iter=max_iter,
            return_iterations=True,
        )
        return [smooth_cdf(edges, events) for events in steps["unfolded"]]

    return unfold


SLOW = dsea, csea
THESIS_DSEA, THESIS_CSEA = {"bins": 20, "leaf": 20}, {"scaling": None}
PRIORS = "uniform", "training"
TRIALS = {
    dsea: [
        THESIS_DSEA,
        *({"bins": 40, "leaf": leaf, "prior": "training"} for leaf in (20, 80, 320)),
        *({"bins": bins, "leaf": 80, "prior": "training"} for bins in (20, 80)),
    ],
    csea: [
        THESIS_CSEA,
        *(THESIS_CSEA | {"factor": factor} for factor in (0.12, 0.25, 1.06)),
        THESIS_CSEA | {"bins": 40},
        THESIS_CSEA | {"prior": "training"},
        {},
        {"bins": 40},
        {"uncertainty": None},
        {"uncertainty": None, "calibrated": True, "step": 1.0, "max_iter": 2},
    ],
    py_unfold: [{"bins": n, "prior": p} for n in (25, 40, 60, 90) for p in PRIORS],
    ibu: [{"width": w, "prior": p} for w in (0.025, 0.05, 0.1, 0.2) for p in PRIORS],
    run: [{"width": w, "freedom": f} for w in (0.025, 0.05, 0.1) for f in (5, 6, 7, 8, 9, 10, 14)],
}
"""Each grid reaches past its best setting, or down to the response's own bin width."""
TUNED_DSEA = {"bins": 40, "leaf": 80, "prior": "training", "max_iter": 3}
CHOSEN = [
    ("`likelihood` (default)", likelihood, {}),
    ("RUN, tuned", run, {"width": 0.025, "freedom": 8}),
    ("IBU, tuned", ibu, {"width": 0.05, "prior": "training", "max_iter": 3}),
    ("PyUnfold, tuned", py_unfold, {"bins": 60, "prior": "training", "max_iter": 3}),
    ("The true energies themselves", true_energies, {}),
    ("The true formula, fitted to the true energies", oracle, {}),
    ("DSEA+, tuned", dsea, TUNED_DSEA),
    ("DSEA+, the thesis's 20 bins and uniform prior", dsea, THESIS_DSEA),
    ("CSEA, tuned", csea, THESIS_CSEA | {"factor": 0.25, "max_iter": 4}),
    ("CSEA, as in the thesis", csea, THESIS_CSEA),
]


@cache
def observation(name, seed):
    seed = 10 * seed + list(SPECTRA).index(name) + 1
    truth = simulation.detected_density(SPECTRA[name], GRID, ZENITH)
    events = simulation.sample_events(N_OBSERVED, SPECTRA[name], ZENITH, seed)
    return events | {"truth": truth, "formula": FORMULAS[name]}


def distances(unfold, seeds):
    """KS to the parent distribution and to the sample: shape (2, spectra, seeds, iterations)."""
    table = []
    for name, seed in product(SPECTRA, seeds):
        events = observation(name, seed)
        truths = np.array([[cumulative(GRID, events["truth"])], true_energies(None)(events)])
        table.append(np.abs(unfold(events) - truths).max(axis=2))
    return np.moveaxis(table, 1, 0).reshape(2, len(SPECTRA), len(seeds), -1)


def tune(names):
    training = Training(TUNING_SEED)
    for method, trials in TRIALS.items():
        if names and method.__name__ not in names:
            continue
        seeds = range(TUNING_SEED, TUNING_SEED + (1 if method in SLOW else 5))
        means = (
            distances(method(training, **trial), seeds)[0].mean(axis=(0, 1)) for trial in trials
        )
        rows = ((t, m.argmin() + 1, f"{m.min():.4f}") for t, m in zip(trials, means, strict=True))
        print_table(method.__name__, ["Settings", "Best iteration", "Mean KS"], rows)


def rows(training):
    for label, method, settings in CHOSEN:
        unfold = method(training, **settings)
        parent, sample = distances(unfold, SEEDS)[..., -1]
        figures = [*parent.mean(axis=1), parent.mean(), sample.mean()]
        more = "" if method in SLOW else f"{distances(unfold, MORE_SEEDS)[0, ..., -1].mean():.4f}"
        yield label, *(f"{figure:.4f}" for figure in figures), more


def main():
    if "--tune" in sys.argv:
        tune(sys.argv[2:])
    else:
        header = ["Method", *SPECTRA, "Mean", "Mean, to the sample", f"Mean of {len(MORE_SEEDS)}"]
        print_table(f"KS distance, {len(SEEDS)} samples a spectrum", header, rows(Training(0)))


if __name__ == "__main__":
    main()
