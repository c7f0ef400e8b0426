"""RPM builds in the manner of Copr.

`recipes` finds the spec files, `specs` has the host's rpm read them, `order` works out who needs whom from
their `requirements`, and `planning` makes builds of those that the `repository` lacks. `builder` is what the
engine calls.
"""

from .builder import RpmBuilder

__all__ = ["RpmBuilder"]
