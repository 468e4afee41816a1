"""Follow a device with a hand-held colour and thermal rig, and read each of its components."""

from undersight.geometry.calibration import Rig
from undersight.handheld.calibration.pipeline import calibrate
from undersight.handheld.calibration.storage import load_rig, save_rig
from undersight.handheld.device import Device, flat_device, load_device
from undersight.handheld.live import Inspector, Moment
from undersight.handheld.pipeline import track
from undersight.handheld.streams.sources import Stream
from undersight.handheld.tracking.tracker import Track, Tracker

__all__ = [
    "Device",
    "Inspector",
    "Moment",
    "Rig",
    "Stream",
    "Track",
    "Tracker",
    "calibrate",
    "flat_device",
    "load_device",
    "load_rig",
    "save_rig",
    "track",
]
