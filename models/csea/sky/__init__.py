"""Statistics of events with directions: the background of a field, and sources above it."""
