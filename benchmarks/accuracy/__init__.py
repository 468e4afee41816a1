"""Accuracy of `inspect` on the simulated test set: ``python -m benchmarks.accuracy``."""
