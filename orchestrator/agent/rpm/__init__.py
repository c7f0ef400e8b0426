"""The host's part of RPM builds: reading specs, buildroots, mock, and the repository."""
