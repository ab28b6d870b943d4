"""What all figures share: colours, fonts, and the way to a PNG."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure

from csea.arrays import Floats
from flarewatch.data.records import Window
from flarewatch.report.brightness import Quantity

BLUE, RED, GREY, AMBER, GREEN = "#1f6fb2", "#c9352b", "#666666", "#d98e04", "#2a8a5c"

DPI = 110
STYLE = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlepad": 5,
    "axes.titley": 1,  # Letting matplotlib place the titles lays out every tick twice.
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "axes.formatter.useoffset": False,
    "text.hinting": "none",  # Hinting each glyph takes an eighth of a figure's time.
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    """In inches. It belongs to no window, and leaves the caller's own style alone."""
    with matplotlib.style.context(["default", STYLE]):
        yield Figure(figsize=(width, height), dpi=DPI)


def margins(
    figure: Figure, left: float = 0.68, right: float = 0.12, top: float = 0.32, bottom: float = 0.5
) -> dict[str, float]:
    """From inches to what `subplots` takes. Fixed margins take half the time of a layout engine."""
    width, height = figure.get_size_inches()
    sides = {"left": left / width, "right": 1 - right / width}
    return sides | {"top": 1 - top / height, "bottom": bottom / height}


class _Canvas(FigureCanvasAgg):
    """Figures of one size share a renderer, for which matplotlib remembers each text's extent."""

    def get_renderer(self) -> RendererAgg:
        return _renderer(*self.get_width_height(physical=True), self.figure.dpi)


_renderer = lru_cache(maxsize=6)(RendererAgg)


def png(figure: Figure) -> bytes:
    """Only one thread may draw at a time."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks is still right in the page's own heading.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _Canvas(figure).print_png(image, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def days(seconds: Iterable[float]) -> Floats:
    """Unix times as matplotlib's dates."""
    return np.fromiter(seconds, float) / 86400


def values(records: Sequence[Window], quantity: Quantity) -> Floats:
    """NaN for what is not known."""
    return np.array([quantity(record) for record in records], dtype=float)


def plot_known(axes: Axes, x: Floats, y: Floats, line: str, **style: object) -> None:
    """Draw only what exists, so that the legend names nothing else."""
    if np.isfinite(y).any():
        axes.plot(x, y, line, **style)  # type: ignore[arg-type]


def legend_above(axes: Axes, columns: int = 6) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=columns,
            borderaxespad=0,
            columnspacing=1,
            handlelength=1.5,
            handletextpad=0.4,
        )


def say_why_empty(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", color=GREY)
    axes.set_yticks([])
    axes.set_ylabel("")
