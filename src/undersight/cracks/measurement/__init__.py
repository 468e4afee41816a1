"""Length, width and orientation of a crack."""
