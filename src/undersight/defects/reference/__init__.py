"""Compare a recording with that of a sound part, and keep only what differs."""
