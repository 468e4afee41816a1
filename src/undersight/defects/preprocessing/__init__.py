"""Reduction of a recording to the inputs of the detector."""
