"""A trained model, as the daemon keeps it: it scores events and knows its own response."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.model import file
from csea.model.cells import Cells
from csea.model.file import ModelError
from csea.model.loops import confine
from csea.model.zenith import log_air_mass
from csea.response import Response, ResponseKind

REGRESSORS = ("mlp", "forest", "mondrian")
"""Those that can be retained, by their module in `csea.regression.scoring`."""
DEFAULT_REGRESSOR = "mlp"

UNITS = {"energy": "log10(E / TeV)", "zenith": "deg", "area": "cm2"}

CHUNK = 3840
"""Events scored at a time, so that their features stay in the processor's cache."""
MAX_CACHED_RESPONSES = 256


class Scores(NamedTuple):
    """One entry an event.

    Attributes:
        cell: -1 where the event was not chosen, or has a feature that is not finite or is a
            placeholder such as -999.
        outside: Scored events with a feature beyond the training's range.
        energy: Predicted log10(E / TeV); NaN where the cell is -1.
        spread: Its standard deviation.
    """

    cell: Integers
    outside: Mask
    energy: Floats
    spread: Floats


@dataclass(frozen=True)
class Description:
    """The part of a model that its file holds as JSON. A new field needs a default.

    Attributes:
        resolution: Out-of-sample RMS error in log10 E.
        events: Those that it was trained on.
        typical_zenith: Given to the regressor for an event without a zenith angle. None if the
            regressor does not read the zenith angle.
        notes: What its user should know about the training.
        on_radius: Of the ON cut that the simulation passed, in degrees, where that is known. The
            response holds for this radius alone.
    """

    regressor: str
    features: list[str]
    kind: ResponseKind
    index: float
    resolution: float
    events: int
    typical_zenith: float | None
    notes: list[str]
    units: dict[str, str] = field(default_factory=UNITS.copy)
    on_radius: float | None = None


class Model:
    """A trained regressor with its cells and their response, as `train_model` makes it.

    docs/training.md lists the arrays. `header` holds the fields of a `Description`. It is kept as
    it was stored, so that the id stays the same when a later release adds a field.
    """

    def __init__(self, header: Mapping[str, Any], arrays: file.Arrays) -> None:
        self.description = Description(**header)
        self.features = tuple(self.description.features)
        self._header = header
        self._arrays = arrays
        self._cells = Cells(arrays["cell_first"], arrays["cell_cuts"])
        self._responses: dict[float | None, Response] = {}

    @classmethod
    def load(cls, path: Path | str) -> Self:
        header, arrays = file.read(Path(path))
        if unknown := set(header) - {field.name for field in fields(Description)}:
            raise ModelError(
                f"the model is from a later release, which added {', '.join(sorted(unknown))}. "
                "Upgrade, or train it anew"
            )
        return cls(header, arrays)

    def save(self, path: Path | str) -> None:
        file.write(Path(path), self._header, self._arrays)

    @cached_property
    def id(self) -> str:
        """A short hash of the content."""
        return file.content_id(self._header, self._arrays)

    @cached_property
    def zenith_range(self) -> tuple[float, float] | None:
        """In degrees; None where the response does not follow the zenith angle."""
        nodes = self._arrays["zenith"]
        return (float(nodes[0]), float(nodes[-1])) if len(nodes) else None

    def score(
        self,
        features: Mapping[str, Floats],
        zenith: Floats | None = None,
        chosen: Mask | None = None,
    ) -> Scores:
        """An event's scores do not depend on the events that come with it, to the last bit.

        Args:
            chosen: The events to score, if not all. The others get the cell -1.
        """
        inputs = self._inputs(features, zenith)
        n = len(inputs[0])
        if chosen is not None and (chosen.shape != (n,) or chosen.dtype != bool):
            raise ModelError("`chosen` must be a mask with one entry for each event")
        scored = np.empty(n, bool)
        scored[:] = True if chosen is None else chosen
        if n <= CHUNK:
            return self._score_chunk(inputs, scored)
        scores = Scores(np.empty(n, np.int64), np.empty(n, bool), np.empty(n), np.empty(n))
        for start in range(0, n, CHUNK):
            rows = slice(start, start + CHUNK)
            chunk = self._score_chunk([column[rows] for column in inputs], scored[rows])
            for whole, part in zip(scores, chunk, strict=True):
                whole[rows] = part
        return scores

    def response(self, zenith: float | None = None) -> Response:
        """The response to events scored with this zenith angle, or the nearest one trained.

        None gives that to events scored without one, averaged over the training's zenith angles.
        """
        if self.zenith_range is None or zenith is None or np.isnan(zenith):
            zenith = None
        else:
            zenith = min(max(zenith, self.zenith_range[0]), self.zenith_range[1])
        response = self._responses.get(zenith)
        if response is None:
            if len(self._responses) >= MAX_CACHED_RESPONSES:
                self._responses.clear()
            shares = self._node_shares(np.array([np.nan if zenith is None else zenith]))
            response = self._responses[zenith] = self._blend(shares)
        return response

    def mean_response(self, zenith: Floats | None) -> Response:
        """The response to a table of events that were scored with these zenith angles.

        The time spent at each angle is judged from its events, as if the source had been steady.
        """
        if self.zenith_range is None or zenith is None or not len(zenith):
            return self.response(None)
        time = self._node_shares(zenith) / self._arrays["rate"]
        return self._blend(time / time.sum())

    def _score_chunk(self, inputs: list[Floats], scored: Mask) -> Scores:
        table = np.array(inputs, float)
        columns, outside = confine(table, scored, self._arrays["ranges"], self._zenith_limits)
        cell, energy, spread = self._cells.of_scored(*self._predict(columns), scored)
        return Scores(cell, outside, energy, spread)

    def _predict(self, columns: Floats) -> tuple[Floats, Floats]:
        """Between two simulated pointings, the predictions at both are interpolated in air mass.

        The regressor has seen nothing there. A tree would jump from one to the other half way.
        """
        gaps = self._arrays.get("zenith_gaps", ())
        if not len(gaps):
            return self._scorer.predict(columns)
        zenith = columns[-1].astype(float)
        low, high = gaps[np.searchsorted(gaps[1:, 0], zenith, side="right")].T
        between = np.flatnonzero((low < zenith) & (zenith < high))
        zenith, low, high = zenith[between], low[between], high[between]
        columns[-1, between] = low
        predicted = np.array(self._scorer.predict(columns), float)
        if len(between):
            upper = columns.take(between, axis=1)
            upper[-1] = high
            here, below, above = log_air_mass(np.array([zenith, low, high]))
            step = np.array(self._scorer.predict(upper)) - predicted[:, between]
            predicted[:, between] += step * ((here - below) / (above - below))
        return predicted[0], predicted[1]

    def _node_shares(self, zenith: Floats) -> Floats:
        """Events at each stored response: first the one for no zenith angle, then the nodes."""
        nodes = self._arrays["zenith"]
        shares = np.zeros(len(nodes) + 1)
        known = _is_zenith(zenith)
        shares[0] = np.count_nonzero(~known)
        if known.any():
            place = np.interp(zenith[known], nodes, np.arange(1, len(shares)))
            lower = np.minimum(place.astype(int), len(nodes) - 1)
            shares += np.bincount(lower, 1 - (place - lower), len(shares))
            shares += np.bincount(lower + 1, place - lower, len(shares))
        return shares

    def _blend(self, shares: Floats) -> Response:
        used, arrays = shares > 0, self._arrays
        return Response(
            np.tensordot(shares[used], arrays["matrix"][used], 1),
            self.description.kind,
            arrays["cell_energy"],
            arrays["cell_spread"],
            self.description.index,
            shares[used] @ arrays["simulated"][used],
        )

    def _inputs(self, features: Mapping[str, Floats], zenith: Floats | None) -> list[Floats]:
        try:
            inputs = [np.asarray(features[name]) for name in self.features]
        except KeyError:
            missing = [name for name in self.features if name not in features]
            raise ModelError(
                f"the events lack the model's features {', '.join(missing)}. "
                "Add these columns, or train a model without them"
            ) from None
        if len(self._zenith_limits):
            inputs.append(
                np.full(inputs[0].shape, np.nan) if zenith is None else np.asarray(zenith)
            )
        for column in inputs:
            if column.ndim != 1 or len(column) != len(inputs[0]):
                raise ModelError("the features and the zenith angles must be 1-D and equally long")
        return inputs

    @cached_property
    def _zenith_limits(self) -> Floats:
        """As `confine` takes them; empty if the regressor does not read the zenith angle."""
        typical = self.description.typical_zenith
        if typical is None or self.zenith_range is None:
            return np.zeros(0)
        return np.array([*self.zenith_range, typical])

    @cached_property
    def _scorer(self) -> Any:
        scorer = import_module(f"csea.regression.scoring.{self.description.regressor}").Scorer
        return scorer(*(self._arrays[f"regressor_{name}"] for name in scorer._fields))


def _is_zenith(angle: Floats) -> Mask:
    return (angle >= 0) & (angle < 90)
