"""Segmentation of cracks."""
