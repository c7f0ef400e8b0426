"""Builds easyconfigs with the host's own EasyBuild. What runs on the host is in `agent/eb`."""

from .builder import EasyBuildBuilder

__all__ = ["EasyBuildBuilder"]
