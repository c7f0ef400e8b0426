"""Where builds run: a transport opens one byte stream to a host, and the agent answers over it."""
