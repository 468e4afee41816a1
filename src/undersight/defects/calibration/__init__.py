"""Calibrate a procedure on a sound plate or on a reference standard."""
