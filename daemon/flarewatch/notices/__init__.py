"""Alerts for people and for other observatories: in words, as GCN notices, and by webhook."""

from flarewatch.notices.gcn import Tense, gcn_notice
from flarewatch.notices.outbox import Notifier
from flarewatch.notices.webhook import tense_of, webhook_url

__all__ = ["Notifier", "Tense", "gcn_notice", "tense_of", "webhook_url"]
