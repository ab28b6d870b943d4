"""One spectrum from a sample of observed events, by any method."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from csea.arrays import Floats, Integers, Mask
from csea.counts import Counts
from csea.likelihood import unfold_likelihood
from csea.model import Model
from csea.model.ranges import credible
from csea.response import Response
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum, unfold_contributions
from csea.unfolding import Unfolding
from flarewatch.data.errors import InputError
from flarewatch.data.records import SpectrumRecord
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.workflows.observed import Observed
from flarewatch.workflows.training_set import TrainingSet

_GRID_POINTS = 201
_MAX_SHARE_OUTSIDE = 0.1
_MAX_RETRAINED_EVENTS = 200_000
_FINEST_ZENITH_MATCH = 2.0  # deg


class SampleSpectrum(SpectrumRecord, kw_only=True):
    n_on: int
    n_off: int
    alpha: float
    model: str | None
    quality: list[str]
    target: str | None = None
    livetime: float | None = None


def unfold_runs(
    method: str, target: str, runs: OnOffDataset, model: Model | None
) -> SampleSpectrum:
    """Through the sum of the runs' own responses, or of the model's at their zenith angles."""
    sample = runs.sample()
    result = _unfold(method, sample.response, sample.counts)
    alpha = runs.background / runs.n_off if runs.n_off else 1.0
    counted = round(runs.n_on), round(runs.n_off)
    spectrum = _record(method, result, counted, alpha, model.id if model else None, [])
    unfolded = sample.response.kind != "face value"
    return replace(spectrum, target=target, livetime=runs.livetime, unfolded=unfolded)


def _unfold(method: str, response: Response, counts: Counts) -> Spectrum | Unfolding | None:
    if counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return None
    if method == "likelihood":
        return unfold_likelihood(response, counts)
    if method == "contributions":
        return unfold_contributions(response, counts)
    from csea.unfolding.discrete import unfold_ibu, unfold_run
    from csea.unfolding.problem import Problem

    problem = Problem.from_response(response, counts)
    return unfold_ibu(problem, problem.training) if method == "ibu" else unfold_run(problem)


def unfold_with_model(method: str, model: Model, events: Observed, alpha: float) -> SampleSpectrum:
    """The methods that need only a response: likelihood, contributions, ibu and run."""
    scores = model.score(events.features, events.zenith)
    response = model.mean_response(events.zenith)
    scored = scores.cell >= 0
    counts = _counts(scores.cell[scored], events.on[scored], len(response.matrix), alpha)

    result = _unfold(method, response, counts)
    quality = _beyond_training(scores.outside | ~scored)
    if model.zenith_range is not None and events.zenith is not None:
        low, high = model.zenith_range
        if np.mean((events.zenith < low - 2) | (events.zenith > high + 2)) > _MAX_SHARE_OUTSIDE:
            quality.append(f"many zenith angles lie beyond the trained {low:.0f} to {high:.0f} deg")
    return _record(method, result, _on_off(events.on[scored]), alpha, model.id, quality)


def unfold_by_retraining(
    method: str, training: TrainingSet, source: Path, events: Observed, alpha: float
) -> SampleSpectrum:
    """The methods that need the simulated events themselves: csea and dsea."""
    from csea import CSEA, DSEA
    from csea.model.training import MIN_EVENTS

    simulated = np.column_stack(list(training.features.values()))
    observed = np.column_stack([events.features[name] for name in training.features])
    weights = np.ones(len(simulated)) if training.weight is None else training.weight
    rows = np.flatnonzero(np.all([weights > 0, *map(credible, simulated.T)], axis=0))
    rows = np.random.default_rng(0).permutation(rows)[:_MAX_RETRAINED_EVENTS]
    if len(rows) < MIN_EVENTS or not np.ptp(training.log10_energy[rows]):
        raise InputError(
            f"{source}: {len(rows)} events are usable. Give at least {MIN_EVENTS}, "
            "over a range of energies."
        )
    simulated, weights = simulated[rows], weights[rows]
    outside = ((observed < simulated.min(axis=0)) | (observed > simulated.max(axis=0))).any(axis=1)

    result = None
    counts = _counts(np.zeros(len(observed), dtype=int), events.on, 1, alpha)
    if counts.signal_to_noise >= MIN_SIGNAL_TO_NOISE:
        if training.zenith is not None and events.zenith is not None:
            weights = _zenith_weights(training.zenith[rows], weights, events.zenith)
        unfolder: CSEA | DSEA
        if method == "csea":  # From the training spectrum, its error is three times as large.
            unfolder = CSEA(bins=40, prior="uniform", random_state=0)
        else:
            unfolder = DSEA(bins=40, prior="training", random_state=0)
        unfolder.fit(simulated, training.log10_energy[rows], weights)
        result = unfolder.unfold(observed[events.on], background=observed[~events.on], alpha=alpha)
    return _record(method, result, _on_off(events.on), alpha, None, _beyond_training(outside))


def _zenith_weights(simulated: Floats, weights: Floats, observed: Floats) -> Floats:
    """Weights that give the simulation the observation's zenith angles, and so its threshold."""
    from csea import KernelDensity

    simulated = np.where(np.isfinite(simulated), simulated, np.nanmedian(simulated))[:, None]
    observed = observed[np.isfinite(observed)].clip(simulated.min(), simulated.max())[:, None]
    width = max(simulated.std() * len(simulated) ** -0.2, _FINEST_ZENITH_MATCH)
    wanted = KernelDensity(width).fit(observed).density(simulated)
    factor = wanted / KernelDensity(width).fit(simulated, sample_weight=weights).density(simulated)
    return np.where(factor > 1e-3 * factor.max(), weights * factor, 0)


def _counts(cell: Integers, on: Mask, n_cells: int, alpha: float) -> Counts:
    n_on, n_off = (np.bincount(cell[rows], minlength=n_cells).astype(float) for rows in (on, ~on))
    return Counts(n_on, alpha * n_off, alpha**2 * n_off)


def _on_off(on: Mask) -> tuple[int, int]:
    return int(on.sum()), int((~on).sum())


def _beyond_training(outside: Mask) -> list[str]:
    if outside.sum() <= _MAX_SHARE_OUTSIDE * len(outside):
        return []
    return [
        f"{outside.mean():.0%} of the events lie beyond the training: check the features' units"
    ]


def _record(
    method: str,
    result: Spectrum | Unfolding | None,
    counted: tuple[int, int],
    alpha: float,
    model: str | None,
    quality: list[str],
) -> SampleSpectrum:
    fields: dict[str, Any]
    if result is None:
        fields = {"note": "too few events above the background for a spectrum"}
    elif isinstance(result, Spectrum):
        fields = {
            "log10_energy": result.log10_energy.tolist(),
            "density": result.density.tolist(),
            "density_low": result.low.tolist(),
            "density_high": result.high.tolist(),
        }
    else:
        # The mean over each grid step keeps every bin's probability where it belongs.
        x, step = np.linspace(result.edges[0], result.edges[-1], _GRID_POINTS, retstep=True)
        density = np.maximum(result.cdf(x + step / 2) - result.cdf(x - step / 2), 0)
        density[[0, -1]] *= 2  # these two stand for half a step
        fields = {
            "log10_energy": x.tolist(),
            "density": (density / np.trapezoid(density, x)).tolist(),
        }
    n_on, n_off = counted
    return SampleSpectrum(
        method=method, n_on=n_on, n_off=n_off, alpha=alpha, model=model, quality=quality, **fields
    )
