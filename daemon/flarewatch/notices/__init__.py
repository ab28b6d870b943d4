"""Alerts for people and for other observatories: in words, as GCN notices, and by webhook."""
