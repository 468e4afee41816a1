"""Montages of frames with a mesh's silhouette drawn on them."""

import cv2
import numpy as np

from undersight.geometry import Camera, render
from undersight.handheld import Device


def draw_silhouette(rgb: np.ndarray, device: Device, camera: Camera, pose, colour=(0, 255, 0)):
    """Return a copy of `rgb` with the device's silhouette, if `pose` is not None."""
    image = rgb.copy()
    if pose is not None:
        mask = (render(device.vertices, device.faces, camera, pose)[1] >= 0).view(np.uint8)
        image[cv2.dilate(mask, np.ones((3, 3), np.uint8)) > mask] = colour
    return image


def write_montage(path, images: list[np.ndarray], column_count: int = 3) -> None:
    images = images + [np.zeros_like(images[0])] * (-len(images) % column_count)
    rows = [np.hstack(images[k : k + column_count]) for k in range(0, len(images), column_count)]
    cv2.imwrite(str(path), np.vstack(rows)[..., ::-1])
