"""Gamma-ray spectra in sliding windows, and flare alerts, for Cherenkov telescopes."""
