"""Continuous deconvolution of gamma-ray energy spectra, in scikit-learn's manner."""
