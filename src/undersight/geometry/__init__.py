"""Cameras, poses and meshes. Lengths are in mm; a pose is a 4×4 array in OpenCV's axes."""

from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose, compute_pose_error, make_pose, transform_points
from undersight.geometry.rendering import render

__all__ = ["Camera", "Pose", "compute_pose_error", "make_pose", "render", "transform_points"]
