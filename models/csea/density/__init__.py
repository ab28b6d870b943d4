"""Density estimators. Nothing is imported here, so that `compress` loads without scikit-learn."""
