"""Published spectra, in the catalogue's one form."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Row, Table
from scipy.optimize import curve_fit

from flarewatch.data.catalogue import QuietSpectrum

UNCERTAINTY = {"steady": 1.5, "average": 2.0, "low": 2.5}
"""Instruments differ by 30% on the Crab and by more on other spectra. A blazar's yearly means
differ by about a factor of two, and its low state lies further below its usual level."""

UNITS = {"norm": "cm-2 s-1 TeV-1", "flux": "cm-2 s-1", "index": ""}
SURVEY = "2018A&A...612A...1H"


def spectrum(
    values: Mapping[str, float], state: str, reference: str, low: float, high: float
) -> QuietSpectrum:
    """From gamma-cat's parameters: `norm` at `e_ref`, or `flux` from `e_min` to `e_max`."""
    index = values["index"]
    if "flux" in values:
        span = values["e_min"] ** (1 - index) - values.get("e_max", math.inf) ** (1 - index)
        norm = values["flux"] * (index - 1) / span
    else:
        norm = values["norm"] * values["e_ref"] ** index
    return QuietSpectrum(
        norm=_rounded(norm),
        slope=_rounded(index),
        cutoff=_rounded(values.get("e_cut", math.nan)),
        e_min=_rounded(low),
        e_max=_rounded(high),
        state=state,
        uncertainty=UNCERTAINTY[state],
        reference=reference,
    )


def of_gammacat(row: Row) -> QuietSpectrum | None:
    prefix = f"spec_{row['spec_type']}_"
    values = {
        name.removeprefix(prefix): float(row[name])
        for name in row.colnames
        if name.startswith(prefix) and np.isfinite(row[name])
    }
    if not values:
        return None
    low, high = row["spec_erange_min"], row["spec_erange_max"]
    return spectrum(values, "steady", str(row["reference_id"]), low, high)


def of_survey(row: Row) -> QuietSpectrum | None:
    model = row["Spectral_Model"].strip().upper()
    values = {
        "norm": float(row[f"Flux_Spec_{model}_Diff_Pivot"]),
        "e_ref": float(row[f"Energy_Spec_{model}_Pivot"]),
        "index": float(row[f"Index_Spec_{model}"]),
        "e_cut": 1 / float(row["Lambda_Spec_ECPL"]) if model == "ECPL" else math.nan,
    }
    low, high = row["Energy_Range_Spec_Min"], row["Energy_Range_Spec_Max"]
    return spectrum(values, "steady", SURVEY, low, high) if values["norm"] > 0 else None


def of_paper(paper: Mapping[str, Any], state: str) -> QuietSpectrum:
    def value(name: str, entry: Mapping[str, Any]) -> float:
        number = float(entry["val"]) * float(entry.get("scale", 1))
        return units.Quantity(number, entry.get("unit", "")).to_value(UNITS.get(name, "TeV"))

    fit = paper["spec"]
    values = {name: value(name, entry) for name, entry in fit["model"]["parameters"].items()}
    measured = fit.get("erange", {})
    low, high = (
        value(end, {"val": measured.get(end, "nan"), "unit": measured.get("unit", "TeV")})
        for end in ("min", "max")
    )
    return spectrum(values, state, paper["reference_id"], low, high)


def of_points(points: Table, state: str) -> QuietSpectrum:
    """A power law through points of E^2 dN/dE in erg cm-2 s-1, by least squares."""
    energy = np.array(points["e_ref"], float)
    scale = 1e-12 * units.TeV.to("erg") * energy**2
    (norm, index), _ = curve_fit(
        lambda energy, norm, index: norm * energy**-index,
        energy,
        points["e2dnde"] / scale,
        p0=(1, 3),
        sigma=(points["e2dnde_errn"] + points["e2dnde_errp"]) / 2 / scale,
    )
    values = {"norm": norm * 1e-12, "index": index, "e_ref": 1.0}
    return spectrum(values, state, str(points["reference_id"][0]), energy.min(), energy.max())


def _rounded(value: float) -> Any:
    return float(f"{value:.3g}") if np.isfinite(value) else None
