"""Frames stored as text: row detection, number parsing and header fields."""
