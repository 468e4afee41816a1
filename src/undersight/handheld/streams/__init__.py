"""Recorded camera streams and their synchronization."""
