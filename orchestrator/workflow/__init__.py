"""What the commands do, with no printing: the wiring of builders, executors and transports to the engine."""
