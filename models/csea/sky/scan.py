"""A sequential search for a point source anywhere in a field, from any moment on.

There is a Shiryaev-Roberts statistic for each pixel and each source strength f, as in
`csea.sequential`. It gains its pixel's prior as an allowance each live second, and an event of
some energy band at x multiplies it by

    (1 + f * PSF(x - pixel) / B(x)) / (1 + margin * f)

where B is the density of that band's background. Given the band, this has a mean of at most 1 as
long as the true density stays below margin * B. No rate enters, so neither a jump of the rate nor
of the spectrum can fool it. Chance thus brings the statistics' sum, over the priors' sum, to T at
most once in T live seconds, which pays for every trial in place, onset and duration.

Importing this module loads numba.
"""

import numpy as np

from csea.arrays import Floats, Integers
from csea.regression.scoring import compiled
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
def _settle(values: Floats, prior: Floats, scale: float, allowance: float) -> None:
    factor, added = np.float32(scale), np.float32(allowance * scale)
    for i in range(len(values)):
        values[i] = values[i] * factor * np.float32(prior[i] > 0) + added * prior[i]
    bits = values.view(np.uint32)
    for i in range(len(bits)):
        bits[i] = (bits[i] + np.uint32(1 << DROPPED_BITS - 1)) & np.uint32(2**32 - 2**DROPPED_BITS)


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
    statistic: Floats,
    prior: Floats,
    sums: Floats,
    prior_sum: float,
    events: tuple[Floats, Floats, Floats, Integers, Floats],
    interval: tuple[float, float, float],
    kernel: tuple[Floats, Floats],
    band_weights: Floats,
    threshold: float,
) -> float:
    """Advances `statistic` in place by a few seconds, and returns the highest value of that ratio.

    Once above the threshold, it stops soon after the peak, so that it still shows the source.

    Args:
        statistic: Shape (strengths, pixels), in single precision.
        prior: Each pixel's allowance for a live second; 0 where it is not searched.
        sums, prior_sum: Each strength's sum over the searched pixels, and the prior's.
        events: Their time, x, y, band and B. Those whose B is 0 are skipped.
        interval: Its start, stop and live time.
        kernel: `PointSpread.kernel`.
        band_weights: A source's share of events in each band over the background's.
    """
    time, x, y, bands, background = events
    start, stop, livetime = interval
    # What all pixels share is applied last: a statistic is scale * (stored + allowance * prior).
    n = len(STRENGTHS)
    scale, allowance, total = np.empty(n), np.empty(n), np.empty(n)
    for k in range(n):
        scale[k], allowance[k], total[k] = 1.0, 0.0, sums[k]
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
            values = statistic[k]
            allowance[k] += (moment - now) / scale[k]
            strength = STRENGTHS[k] * band_weights[band]
            stake, shared = np.float32(strength / background[event]), np.float32(allowance[k])
            gained = np.float32(0)
            for m in range(found):
                gain = min(
                    (values[near[m]] + shared * prior[near[m]]) * (stake * psf[m]), LARGEST_VALUE
                )
                values[near[m]] += gain
                gained += gain
            total[k] += gained
            scale[k] /= 1 + MARGINS[k] * strength
            mean += scale[k] * (total[k] / prior_sum + allowance[k]) / n
            if scale[k] < SMALLEST_SCALE:
                _settle(values, prior, scale[k], allowance[k])
                total[k] = scale[k] * (total[k] + prior_sum * allowance[k])
                scale[k], allowance[k] = 1.0, 0.0
        now, peak = moment, max(peak, mean)
        if peak >= HIGHEST_EVIDENCE or (peak >= threshold and mean < PAST_THE_PEAK * peak):
            break
    for k in range(n):
        _settle(statistic[k], prior, scale[k], allowance[k] + (livetime - now) / scale[k])
    return peak
