"""The HTTP server."""

from reclick.serving.http.server import Server
from reclick.serving.http.settings import settings_from

__all__ = ["Server", "settings_from"]
