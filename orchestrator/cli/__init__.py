"""The command line: arguments in, text or JSON out. Each command loads only what it needs."""
