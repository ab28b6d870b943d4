"""A sequential search for a point source anywhere in a field, from any moment on.

There is a Shiryaev-Roberts statistic for each pixel and each source strength f, as in
`csea.sequential`. It gains its pixel's prior as an allowance each live second, and an event of
some energy band at x multiplies it by

    (1 + f * PSF(x - pixel) / B(x)) / (1 + margin * f)

where B is the density of that band's background. Given the band, this has a mean of at most 1 as
long as the true density stays below margin * B. No rate enters, so neither a jump of the rate nor
of the spectrum can fool it. Chance thus brings the statistics' sum, over the priors' sum, to T at
most once in T live seconds, which pays for every trial in place, onset and duration.
"""

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.sky.pixels import PIXEL
from csea.sky.psf import SQUARED_STEP
from csea.sky.strengths import HIGHEST_EVIDENCE, MARGINS, STRENGTHS

PAST_THE_PEAK = 0.05
SMALLEST_SCALE = 1e-9
LARGEST_VALUE = np.float32(1e37)

DROPPED_BITS = 14
"""Of single precision. The statistics keep three digits, which halves their stored size."""


@compiled
def _rounded(value: float) -> float:
    bits = np.float32(value).view(np.uint32) + np.uint32(1 << DROPPED_BITS - 1)
    return np.uint32(bits & (2**32 - 2**DROPPED_BITS)).view(np.float32)  # type: ignore[return-value]


@compiled
def _settle(values: Floats, prior: Floats, scale: float, allowance: float) -> None:
    factor, added = np.float32(scale), np.float32(allowance * scale)
    for i in range(len(values)):
        values[i] = _rounded(values[i] * factor + added * prior[i])


@compiled
def _weigh(
    stored: Floats, prior: Floats, x: float, y: float, psf: Floats, reach: float, terms: Floats
) -> None:
    """Multiplies the statistics within reach of an event by 1 + contrast * PSF.

    `terms` has rows of each strength's contrast and allowance, and a third to add the gains to.
    """
    side = round(len(prior) ** 0.5)
    column, row, span = x / PIXEL + side // 2, y / PIXEL + side // 2, reach / PIXEL
    for j in range(max(int(row - span) + 1, 0), min(int(row + span) + 1, side)):
        chord = max(span * span - (j - row) ** 2, 0.0) ** 0.5
        for i in range(max(int(column - chord) + 1, 0), min(int(column + chord) + 1, side)):
            pixel = np.uint64(j * side + i)  # numba would check a signed index for being negative.
            share = prior[pixel]
            if share > 0:
                step = int(((j - row) ** 2 + (i - column) ** 2) * (PIXEL**2 / SQUARED_STEP))
                density = psf[np.uint64(min(step, len(psf) - 1))]
                for k in range(len(STRENGTHS)):
                    value = stored[k, pixel]
                    gain = (value + terms[1, k] * share) * (terms[0, k] * density)
                    gain = min(gain, LARGEST_VALUE)
                    stored[k, pixel] = _rounded(value + gain)
                    terms[2, k] += gain


@compiled
def update(
    stored: Floats,
    shared: Floats,
    prior: Floats,
    prior_sum: float,
    events: tuple[Floats, Floats, Floats, Integers, Floats],
    interval: tuple[float, float, float],
    kernel: tuple[Floats, Floats],
    band_weights: Floats,
    threshold: float,
) -> float:
    """Advances the statistics in place by a few seconds, and returns the peak of that ratio.

    Once above the threshold, it stops soon after the peak, so that it still shows the source.

    Args:
        stored: Shape (strengths, pixels), in single precision; 0 where `prior` is.
        shared: Rows of each strength's scale, allowance and sum of `stored`. A statistic is
            scale * (stored + allowance * prior), so an event touches only the pixels near it.
        prior: Each pixel's allowance for a live second; 0 where it is not searched.
        events: Their time, x, y, band and B. Those whose B is 0 are skipped.
        interval: Its start, stop and live time.
        kernel: `PointSpread.kernel`.
        band_weights: A source's share of events in each band over the background's.
    """
    time, x, y, bands, background = events
    start, stop, livetime = interval
    n, scale, allowance, total = len(STRENGTHS), shared[0], shared[1], shared[2]
    terms = np.empty((3, n), np.float32)
    now = peak = 0.0
    for event in range(len(x)):
        if background[event] <= 0:
            continue
        band, mean = bands[event], 0.0
        moment = min(max((time[event] - start) / (stop - start) * livetime, now), livetime)
        for k in range(n):
            allowance[k] += (moment - now) / scale[k]
            terms[0, k] = STRENGTHS[k] * band_weights[band] / background[event]
            terms[1, k], terms[2, k] = allowance[k], 0
        _weigh(stored, prior, x[event], y[event], kernel[0][band], kernel[1][band], terms)
        for k in range(n):
            total[k] += terms[2, k]
            scale[k] /= 1 + MARGINS[k] * STRENGTHS[k] * band_weights[band]
            mean += scale[k] * (total[k] / prior_sum + allowance[k]) / n
            if scale[k] < SMALLEST_SCALE:
                _settle(stored[k], prior, scale[k], allowance[k])
                total[k] = scale[k] * (total[k] + prior_sum * allowance[k])
                scale[k], allowance[k] = 1.0, 0.0
        now, peak = moment, max(peak, mean)
        if peak >= HIGHEST_EVIDENCE or (peak >= threshold and mean < PAST_THE_PEAK * peak):
            break
    for k in range(n):
        allowance[k] += (livetime - now) / scale[k]
    return peak
