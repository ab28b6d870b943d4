"""The daemon around the engine: signals, health, metrics and result files."""
