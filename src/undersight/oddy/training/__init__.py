"""Training and evaluation of the nine-class detector."""
