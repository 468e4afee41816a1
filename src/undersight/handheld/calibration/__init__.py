"""Calibration of a colour and thermal camera rig."""
