"""Regions of a device."""
