"""The checks that a recording must pass before the absence of defects is reported."""
