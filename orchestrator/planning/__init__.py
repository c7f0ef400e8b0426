"""The graph of builds: order, cycles, longest chains, why a build is needed, and how much each should get."""

from .graph import CycleError, critical_path, order, why

__all__ = ["CycleError", "critical_path", "order", "why"]
