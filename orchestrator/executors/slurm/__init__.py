"""Runs each attempt as a Slurm job.

output      what Slurm's commands print, as values      client     runs those commands on the login node
requests    what a grant asks of sbatch                 compute    the compute nodes' platform
queue       the last listing of our jobs                following  one attempt, from sbatch to its ending
endings     what a job's fate means for its attempt     executor   the verbs, and job reuse
"""

from .executor import SlurmExecutor

__all__ = ["SlurmExecutor"]
