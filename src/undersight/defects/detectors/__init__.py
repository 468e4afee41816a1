"""Detectors that turn a binned recording into candidates."""
