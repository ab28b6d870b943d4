"""Putting an episode's news into an alert."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from csea.density.compress import compress_density
from flarewatch.data.nights import DAY
from flarewatch.data.records import Alert, AlertType, Kernels, iso_time
from flarewatch.data.records.alerts import News
from flarewatch.engine.context import Context
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.detection.episode import UNOBSERVED, Episode
from flarewatch.engine.detection.null_hypothesis import NullHypothesis
from flarewatch.engine.spectra import NO_COMPARISON, Comparison, Measurement

SECONDS_PER_YEAR = 365.25 * DAY

WORDS: dict[News, tuple[AlertType, str]] = {
    "flare": ("initial", "{cause}{detail}"),
    "new source": ("initial", "it shines where no source is listed{detail}"),
    "confirmed": ("update", "it is confirmed beyond doubt"),
    "brighter": ("update", "it has brightened"),
    "fainter": ("update", "it has faded"),
    "shape": ("update", "the shape of its spectrum has changed"),
    "night": ("update", "the night of {detail} is over"),
    "quiet": ("end", "the source is back at its quiet level"),
    "unobserved": ("end", f"the source has not been observed for {UNOBSERVED / DAY:.0f} days"),
    "new level": ("end", "it has lasted for {nights} nights, and is the source's new usual level"),
    "bad data": ("retraction", "its data proved bad: {detail}"),
}

WEIGHTED = ", by more events than are counted here: all near it, of any energy"
"""Where a slice's own likelihood fired, the ON and OFF counts alone may look too few."""

_UNMEASURED: dict[str, Any] = {
    **{"n_on": 0, "n_off": 0, "excess": 0.0, "livetime": 0.0},
    **dict.fromkeys(("significance", "flux", "flux_error", "flux_crab", "index", "spectrum")),
    **dict.fromkeys(("baseline_multiple", "index_change", "index_change_error")),
}


@dataclass(frozen=True)
class Circumstances:
    """What else is known of the stream when an alert is due."""

    context: Context
    time: float
    null: NullHypothesis | None
    comparison: Comparison | None
    position: tuple[float, float] | None
    alpha: float  # 0 for a stream without OFF events
    quality: list[str]
    measure: Callable[[OnOffDataset], Measurement]


def make_alert(
    episode: Episode,
    news: News,
    measurement: Measurement | None,
    known: Circumstances,
    detail: str = "",
) -> Alert:
    kind, words = WORDS[news]
    context, time = known.context, known.time
    distances = known.comparison.fields if known.comparison else NO_COMPARISON
    ra, dec = known.position or (None, None)
    measured = {} if measurement is None else _measured(measurement, known.null)
    return Alert(
        id=f"{episode.id}-{episode.alerts}",
        episode=episode.id,
        type=kind,
        telescope=context.stream.telescope,
        target=context.stream.target,
        time=iso_time(time),
        onset=iso_time(episode.onset),
        triggers=episode.triggers,
        news=news,
        reason=words.format(cause=episode.cause, nights=episode.nights, detail=detail),
        false_alarms_per_year=SECONDS_PER_YEAR * math.exp(-min(episode.log_evidence, 600)),
        ra=ra,
        dec=dec,
        position_error=episode.position_error,
        counterpart=episode.counterpart,
        changed_energies=episode.changed_energies,
        baseline=None if known.null is None else known.null.record,
        background_proof=known.alpha > 0,
        quality=known.quality,
        **_UNMEASURED | measured | distances,
    )


def _measured(measurement: Measurement, null: NullHypothesis | None) -> dict[str, Any]:
    dataset, fit = measurement.dataset, measurement.power_law
    fields = measurement.count_fields() | {"since": iso_time(dataset.start)}
    if (spectrum := measurement.spectrum) is not None:
        centers, weights, width = compress_density(spectrum.log10_energy, spectrum.density)
        fields["spectrum"] = Kernels(centers.tolist(), weights.tolist(), float(width))
    if null is None:
        return fields
    over_baseline = null.significance(dataset, measurement.alpha or 0.0)
    fields["significance_over_baseline"] = over_baseline
    if fields["significance"] is None:
        fields["significance"] = over_baseline
    if quiet := float(dataset.expected(null.flux).sum()):
        fields["baseline_multiple"] = dataset.excess / quiet
    baseline = null.level.baseline
    if baseline.index is not None and fit.index_error is not None:
        fields["index_change"] = fit.index - baseline.index
        fields["index_change_error"] = math.hypot(fit.index_error, baseline.index_error)
    return fields
