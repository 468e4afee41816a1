"""The inspected device: a mesh with named components, or a flat board."""

from undersight.handheld.device.loader import load_device
from undersight.handheld.device.model import Device, flat_device

__all__ = ["Device", "flat_device", "load_device"]
