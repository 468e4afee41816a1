"""Initial pose estimation."""
