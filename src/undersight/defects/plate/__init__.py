"""The one-dimensional heat equation in a plate, and its fit to recordings."""
