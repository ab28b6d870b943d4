"""The live page: the report's pages with the daemon's health, made on demand."""

from flarewatch.service.live.site import LiveSite, Reply

__all__ = ["LiveSite", "Reply"]
