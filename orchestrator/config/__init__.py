"""Finding, reading and checking the configuration."""

from .loading import LOCAL, load

__all__ = ["LOCAL", "load"]
