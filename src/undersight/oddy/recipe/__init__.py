"""The training recipes of the shipped networks: ``python -m undersight.oddy.recipe``."""
