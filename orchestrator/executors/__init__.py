"""How an attempt is started and watched: as a detached process, or as a Slurm job."""
