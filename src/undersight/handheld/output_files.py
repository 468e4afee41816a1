"""The files of `track`: overlay video, poses, temperatures, stabilised recording and regions."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from undersight.condition.regions.named_regions import build_region_metadata
from undersight.core.frames import iter_blocks
from undersight.core.progress import track_step
from undersight.core.result import Row
from undersight.handheld.fusion.overlay import OverlayRenderer, make_colour_range
from undersight.handheld.session import TrackingSession
from undersight.handheld.streams.sources import prefetch_items
from undersight.io.labels import LabelledImage, Labels, Shape, write_labels
from undersight.io.recordings.writers import write_hdf5
from undersight.io.storage.serialization import write_csv

STABILISED_FILE = "stabilised.h5"
_POSE_COLUMNS = ("x_mm", "y_mm", "z_mm", "rx", "ry", "rz")
_MIN_VIDEO_FPS, _MAX_VIDEO_FPS = 1, 240
# The colour tags name the matrix that PyAV converts RGB with; untagged, players guess by size.
_ENCODER_OPTIONS = {
    "preset": "veryfast",
    "crf": "21",
    "colorspace": "smpte170m",
    "color_primaries": "bt709",
    "color_trc": "iec61966-2-1",
}


def get_file_writers(
    session: TrackingSession, renderer: OverlayRenderer, caption: str, video: bool
) -> dict[str, Callable[[Path], object]]:
    """Return a function that writes each output file, by file name."""
    writers: dict[str, Callable[[Path], object]] = {}
    if video:
        writers["overlay.mp4"] = partial(_write_video, session, renderer, caption)
    return writers | {
        "poses.csv": partial(_write_poses, session),
        "temperatures.csv": partial(_write_temperatures, session),
        STABILISED_FILE: partial(_write_stabilised, session),
        "regions.json": partial(_write_regions, session),
    }


def _write_poses(session: TrackingSession, path: Path) -> None:
    rows = []
    for index, observation in enumerate(session.observations):
        track = observation.track
        row: Row = {"frame": index, "time_s": observation.time, "lost": int(track.lost)}
        if (pose := track.pose) is not None:
            values = [*pose[:3, 3].round(3), *cv2.Rodrigues(pose[:3, :3])[0].ravel().round(6)]
            row["confidence"] = round(track.confidence, 3)
            row |= dict(zip(_POSE_COLUMNS, values, strict=True))
        rows.append(row)
    write_csv(path, rows, ["frame", "time_s", "lost", "confidence", *_POSE_COLUMNS])


def _write_temperatures(session: TrackingSession, path: Path) -> None:
    names = session.fusion.surface.device.component_names
    columns = [f"{name} {statistic}" for name in names for statistic in ("mean", "peak")]
    values = np.stack([session.mean, session.peak], axis=2).reshape(len(session.times), -1).round(3)
    rows = [
        {"frame": index, "time_s": time, "lost": int(not is_measured)}
        | dict(zip(columns, row.tolist(), strict=True))
        for index, time, is_measured, row in zip(
            session.frame_indices, session.times, session.is_measured, values, strict=True
        )
    ]
    write_csv(path, rows)


def _write_stabilised(session: TrackingSession, path: Path) -> None:
    """Write the recording with its component masks, which `condition fit` uses as regions."""
    stabilised = session.stabilised
    regions = build_region_metadata(_get_component_masks(session), stabilised.frames.shape[1:])
    recording = replace(stabilised, metadata=stabilised.metadata | regions)
    write_hdf5(path, recording, (block for _, block in iter_blocks(stabilised.frames)))


def _write_regions(session: TrackingSession, path: Path) -> None:
    shapes = [Shape.from_mask(name, mask) for name, mask in _get_component_masks(session).items()]
    image = LabelledImage(
        path.with_name(STABILISED_FILE), shapes, session.fusion.atlas.labels.shape
    )
    write_labels(Labels([image]), path, "coco")


def _get_component_masks(session: TrackingSession) -> dict[str, np.ndarray]:
    """Return each component's atlas cells that were measured in over half of the frames."""
    labels, names = session.fusion.atlas.labels, session.fusion.surface.device.component_names
    blocks = iter_blocks(session.stabilised.frames)
    counts = sum(np.isfinite(block).sum(axis=0) for _, block in blocks)
    is_measured = counts > session.is_measured.sum() / 2
    masks = ((labels == index) & is_measured for index in range(len(names)))
    return {name: mask for name, mask in zip(names, masks, strict=True) if mask.any()}


def _write_video(
    session: TrackingSession, renderer: OverlayRenderer, caption: str, path: Path
) -> None:
    """Write 8-bit 4:2:0 H.264 with the index first, which browsers play."""
    import av

    times, colour_range = session.streams.colour.times, make_colour_range(*session.value_range)
    fps = np.clip((len(times) - 1) / (times[-1] or 1), _MIN_VIDEO_FPS, _MAX_VIDEO_FPS)
    images = (
        renderer.render_frame(
            rgb,
            observation.track.pose,
            reading,
            colour_range,
            f"{observation.time:.1f} s   {caption}",
        )
        for rgb, observation, reading in session.iter_frames(list(range(len(times))))
    )
    with (
        av.open(str(path.resolve()), "w", "mp4", options={"movflags": "+faststart"}) as container,
        track_step("Writing the video", len(times)) as advance,
    ):
        stream = container.add_stream("h264", Fraction(round(100 * fps), 100), _ENCODER_OPTIONS)
        stream.codec_context.pix_fmt = "yuv420p"
        for index, image in enumerate(prefetch_items(images)):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            advance(1)
        container.mux(stream.encode(None))
