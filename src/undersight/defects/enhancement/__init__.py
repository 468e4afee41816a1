"""The `enhance` job: classical thermographic maps."""
