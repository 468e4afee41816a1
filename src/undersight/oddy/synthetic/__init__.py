"""Rendered Oddy photos, for training the shipped networks, the demo and the benchmarks."""
