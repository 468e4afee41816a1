"""Simulated test specimens for the detector, independent of the product's simulator."""
