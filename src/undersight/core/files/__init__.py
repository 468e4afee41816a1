"""Atomic writes, locks, caches and fingerprints of files."""
