"""Training of a defect detector: ``python -m undersight.defects.recipe``."""
