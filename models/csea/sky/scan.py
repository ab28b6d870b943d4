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
from csea.sky.psf import LONGEST_REACH, SQUARED_STEP
from csea.sky.strengths import HIGHEST_EVIDENCE, MARGINS, STRENGTHS

MOST_NEAR = (2 * round(LONGEST_REACH / PIXEL) + 2) ** 2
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
def _pixels_near(
    x: float, y: float, density: Floats, reach: float, prior: Floats, near: Integers, psf: Floats
) -> int:
    """Writes the pixels within reach of an event and the PSF there, and returns their number."""
    side, found = round(len(prior) ** 0.5), 0
    column, row, span = x / PIXEL + side // 2, y / PIXEL + side // 2, reach / PIXEL
    for j in range(max(int(row - span) + 1, 0), min(int(row + span) + 1, side)):
        chord = max(span * span - (j - row) ** 2, 0.0) ** 0.5
        for i in range(max(int(column - chord) + 1, 0), min(int(column + chord) + 1, side)):
            step = int(((j - row) ** 2 + (i - column) ** 2) * (PIXEL**2 / SQUARED_STEP))
            near[found] = j * side + i
            psf[found] = density[min(step, len(density) - 1)] * (prior[j * side + i] > 0)
            found += 1
    return found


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
    near, psf = np.empty(MOST_NEAR, np.uint32), np.empty(MOST_NEAR, np.float32)
    now = peak = 0.0
    for event in range(len(x)):
        if background[event] <= 0:
            continue
        band = bands[event]
        found = _pixels_near(x[event], y[event], kernel[0][band], kernel[1][band], prior, near, psf)
        mean = 0.0
        moment = min(max((time[event] - start) / (stop - start) * livetime, now), livetime)
        for k in range(n):
            allowance[k] += (moment - now) / scale[k]
            strength = STRENGTHS[k] * band_weights[band]
            stake, allowed = np.float32(strength / background[event]), np.float32(allowance[k])
            gained = np.float32(0)
            for m in range(found):
                value = stored[k, near[m]]
                gain = min((value + allowed * prior[near[m]]) * (stake * psf[m]), LARGEST_VALUE)
                stored[k, near[m]] = _rounded(value + gain)
                gained += gain
            total[k] += gained
            scale[k] /= 1 + MARGINS[k] * strength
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
