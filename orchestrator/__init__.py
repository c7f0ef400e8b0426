"""Plan, check, build and resume EasyBuild and RPM stacks. The Python interface is `orchestrator.api`."""

__version__ = "0.1.0"
