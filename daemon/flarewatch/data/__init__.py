"""The values that all parts share: messages, records, errors and known sources."""
