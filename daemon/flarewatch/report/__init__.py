"""Results as pages and figures: written to a folder, or served while the daemon runs."""
