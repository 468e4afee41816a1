"""Pose tracking of a device."""

from undersight.handheld.tracking.tracker import Track, Tracker

__all__ = ["Track", "Tracker"]
