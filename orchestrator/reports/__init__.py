"""Reports of a run and pictures of a plan. Import the module that you need: some are slow to load."""
