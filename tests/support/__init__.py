"""Real servers and a private EasyBuild site for the tests and benchmarks."""
