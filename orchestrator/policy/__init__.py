"""Every decision of a run, as functions of its state: no I/O, no clock and no randomness."""
