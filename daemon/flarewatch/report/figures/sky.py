"""The significance map and the theta-squared plot."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.patches import Circle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from csea.sphere import project
from flarewatch.data.names import one_line
from flarewatch.data.records import SkyMap, ThetaSquared
from flarewatch.report.figures.style import BLUE, GREY, RED

NOISE = 5.0
"""The colours span at least so many sigma, so that an empty field looks empty. Beyond that they
grow logarithmically, so that a bright source does not hide a faint one."""

SIGMA_TICKS = (-5, 0, 5, 10, 20, 50, 100, 200, 500)
MOST_LABELS = 8


def significance_map(axes: Axes, sky: SkyMap) -> None:
    """East is to the left, as on the sky."""
    image = np.array(sky.significance, dtype=float)
    height, width = np.array(image.shape) * sky.pixel / 2
    top = float(np.nanmax(image, initial=NOISE))
    shown = axes.imshow(
        image,
        extent=(-width, width, -height, height),
        origin="lower",
        cmap="RdBu_r",
        norm=AsinhNorm(NOISE, -top, top),
        interpolation="nearest",
    )
    beside = axes.inset_axes((1.04, 0, 0.05, 1))
    ticks = [tick for tick in SIGMA_TICKS if tick <= top]
    axes.figure.colorbar(shown, beside, ticks=ticks, format="%g", label="sigma, before trials")
    beside.set_ylim(-NOISE, top)
    beside.minorticks_off()
    for source in sky.sources[:MOST_LABELS]:
        x, y = map(float, project(source.ra, source.dec, sky.ra, sky.dec))
        radius = max(math.sqrt(source.cut), sky.radius) * 2
        axes.add_patch(Circle((x, y), radius, fill=False, color="black", lw=0.7))
        name = one_line(source.target)[:24]
        axes.text(
            x,
            y + 1.1 * radius,
            name,
            ha="center",
            va="bottom",
            size=8,
            parse_math=False,
            clip_on=True,
        )
    axes.set(xlim=(width, -width), ylim=(-height, height), facecolor="#dddddd")
    axes.set(title=f"Significance, {_span(sky)}")
    axes.set_xlabel(f"Degrees east of RA {sky.ra:.2f}")
    axes.set_ylabel(f"Degrees north of Dec {sky.dec:+.2f}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], symmetric=True))
        axis.set_major_formatter(FuncFormatter(lambda degrees, _: f"{degrees:g}"))


def theta_squared(axes: Axes, sky: SkyMap, source: ThetaSquared) -> None:
    counts = np.array(source.counts, dtype=float)
    edges = np.arange(len(counts) + 1) * source.step
    axes.stairs(source.background, edges, fill=True, color=GREY, alpha=0.3, label="background")
    centres = edges[:-1] + source.step / 2
    axes.errorbar(centres, counts, np.sqrt(counts), fmt="o", c=BLUE, ms=3, lw=0.8, label="events")
    axes.axvline(source.cut, color=RED, ls=":", label="ON region")
    axes.set(title=f"Theta squared, {_span(sky)}", xlim=(0, edges[-1]), ylim=(0, None))
    axes.set(xlabel="Squared distance from the source (deg²)", ylabel="Events")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.legend(loc="upper right")


def _span(sky: SkyMap) -> str:
    return f"{sky.start[11:19]} to {sky.stop[11:19]}"
