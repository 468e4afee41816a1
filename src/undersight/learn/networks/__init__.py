"""The networks, one per module. Each has ``forward`` for export, and ``compute_losses``."""
