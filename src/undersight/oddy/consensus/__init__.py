"""Consensus of expert ratings."""
