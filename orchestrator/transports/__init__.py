"""Where builds run: a transport opens one byte stream to a host, and `Connection` speaks to the agent over it."""
