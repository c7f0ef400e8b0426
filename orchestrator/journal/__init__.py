"""What is stored: each run's folder, its journal and lock, and the history of attempts."""
