"""Tools for the tests and benchmarks. None of this ships."""
