"""Normalization of recordings in time, view and ambient temperature."""
