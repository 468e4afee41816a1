"""Detectors trained on custom labels. Only training needs torch."""
