"""Fusion of thermal frames with the tracked device."""
