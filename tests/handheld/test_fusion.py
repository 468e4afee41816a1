"""Fusion at known poses, on a solid whose temperatures are worked out by casting rays."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from undersight import Recording, condition
from undersight.geometry import Camera, compute_pose_error, make_pose, transform_points
from undersight.geometry.calibration import Rig
from undersight.handheld import Device, Track
from undersight.handheld.alarms import TemperatureLimits
from undersight.handheld.fusion.observations import Observation, interpolate_observation
from undersight.handheld.fusion.occlusion import OcclusionDetector
from undersight.handheld.fusion.overlay import OverlayRenderer
from undersight.handheld.fusion.projection import Projector
from undersight.handheld.fusion.surface import DeviceSurface
from undersight.handheld.fusion.thermal_fusion import ThermalFusion

BOXES = {  # low corner, high corner, °C
    "wall": ((-60, -40, 0), (60, 40, 10), 30),
    "post": ((-8, -30, -70), (8, 30, -60), 80),
    "plug": ((-30, -8, -4), (-16, 8, 0), 50),  # the post hides it from the thermal camera only
    "back": ((-20, -20, 10), (20, 20, 20), 99),
}
RIG = Rig(
    Camera([[300, 0, 160], [0, 300, 120], [0, 0, 1]], None, (240, 320)),
    Camera([[200, 0, 140], [0, 200, 60], [0, 0, 1]], [-0.1, 0, 0, 0], (120, 160)),
    make_pose([0, 0, 0], [-80, 0, 0]),
)
POSE, ASIDE = make_pose([0, 0, 0], [0, 0, 300]), make_pose([0, 0.1, 0], [70, 0, 300])
NO_COMPONENTS = np.zeros(0, int)


def cast_rays(camera, pose, boxes=BOXES):
    """Each pixel's temperature and depth."""
    back = np.linalg.inv(pose)
    rays = camera.rays @ back[:3, :3].T + 1e-9
    heat, depth = np.full(camera.shape, 20.0), np.full(camera.shape, 900.0)
    for low, high, celsius in boxes.values():
        ends = (np.array([low, high]) - back[:3, 3])[:, None, None] / rays
        enters = ends.min(axis=0).max(axis=-1)
        hit = (enters < ends.max(axis=0).min(axis=-1)) & (enters < depth)
        heat[hit], depth[hit] = celsius, enters[hit]
    return heat, depth.astype(np.float32)


@pytest.fixture
def fusion():
    whole = trimesh.util.concatenate([trimesh.creation.box(bounds=b[:2]) for b in BOXES.values()])
    device = Device(whole.vertices, whole.faces, np.arange(4).repeat(12), list(BOXES))
    return ThermalFusion(DeviceSurface(device), RIG)


def read_at_pose(fusion, pose):
    return fusion.read_frame(
        cast_rays(RIG.thermal, RIG.pose @ pose)[0], Observation(0, Track(pose))
    )


def test_read_frame_skips_self_occluded_component(fusion):
    assert read_at_pose(fusion, POSE).peak == pytest.approx([30, 80, np.nan, np.nan], nan_ok=True)
    assert read_at_pose(fusion, ASIDE).peak == pytest.approx([30, 80, 50, np.nan], nan_ok=True)
    assert read_at_pose(fusion, ASIDE).mean[:3] == pytest.approx([30, 80, 50], abs=0.3)


def test_read_frame_stabilised_is_pose_invariant(fusion):
    truth = np.array([box[2] for box in BOXES.values()])[fusion.atlas.labels]
    for pose in (POSE, ASIDE, make_pose([0, 2.9, 0], [60, 0, 300])):
        frame = read_at_pose(fusion, pose).stabilised
        finite = np.isfinite(frame)
        assert finite.mean() > 0.05
        assert (abs(frame - truth)[finite] < 1).mean() > 0.9


def test_register_reading_follows_rig_motion(fusion):
    values = fusion.register_reading(
        read_at_pose(fusion, POSE), moved := make_pose([0, 0, 0.1], [5, 3, 290])
    )[0]
    truth, finite = cast_rays(RIG.colour, moved)[0], np.isfinite(values)
    assert (abs(values - truth)[finite] < 1).mean() > 0.92
    assert finite[truth == 80].mean() > 0.8
    assert finite[truth == 50].mean() < 0.2
    assert finite[truth == 20].mean() < 0.002


def test_detect_occluders_finds_hand_in_thermal_view_only(fusion):
    scene = BOXES | {"hand": ((22, -60, -150), (46, 60, -140), 35)}
    grey, cover = np.full((240, 320, 3), 90, np.uint8), OcclusionDetector(fusion.surface, RIG)
    heat = cast_rays(RIG.thermal, RIG.pose @ POSE, scene)[0]
    assert fusion.read_frame(heat, Observation(0, Track(POSE))).peak[1] == 35
    occluder_depth = cover.detect_occluders(
        grey, cast_rays(RIG.colour, POSE, scene)[1], POSE, NO_COMPONENTS
    )
    reading = fusion.read_frame(heat, Observation(0, Track(POSE), occluder_depth))
    assert np.isnan(reading.peak[1])
    assert not (reading.stabilised == 35).any()
    assert cover.detect_occluders(grey, cast_rays(RIG.colour, POSE)[1], POSE, NO_COMPONENTS) is None


def test_blend_temperatures_filters_by_component_and_range(fusion):
    reading, truth = read_at_pose(fusion, ASIDE), cast_rays(RIG.colour, ASIDE)[0]

    def list_blended_values(**options):
        renderer = OverlayRenderer(fusion, TemperatureLimits(None, list(BOXES)), **options)
        changed = (
            renderer.blend_temperatures(np.full((240, 320, 3), 9, "u1"), ASIDE, reading, (0, 99))[0]
            != 9
        ).any(2)
        return [celsius for celsius in (20, 30, 50, 80) if changed[truth == celsius].mean() > 0.3]

    assert list_blended_values() == [30, 50, 80]
    assert list_blended_values(show="POST") == [80]
    assert list_blended_values(span=(45, 55)) == [50]


def test_interpolate_observation_never_spans_lost_frames():
    poses = [make_pose([0, 0, 0.1 * k], [k, 0, 300]) for k in range(5)]
    tracks = [Track(None if k == 2 else pose) for k, pose in enumerate(poses)]
    observations = list(map(Observation, [0, 0.1, 0.2, 0.3, 2], tracks))
    blended = interpolate_observation(observations, 0.025).track.pose
    assert max(compute_pose_error(blended, make_pose([0, 0, 0.025], [0.25, 0, 300]))) < 1e-4
    assert [
        interpolate_observation(observations, time) for time in (-1, 0.15, 0.2, 0.25, 1, 3)
    ] == [None] * 6
    assert interpolate_observation(observations, 0.3) is observations[3]


def test_interpolate_observation_holds_occlusion():
    occluders = [np.zeros((3, 4)) if k == 5 else None for k in range(11)]
    observations = [Observation(k / 10, Track(POSE), cover) for k, cover in enumerate(occluders)]
    clear = [
        interpolate_observation(observations, time).occluder_depth is None
        for time in (0.1, 0.3, 0.5, 0.75, 0.9)
    ]
    assert clear == [True, False, False, False, True]


def test_find_alarms_flags_unlabelled_surface_only_if_hottest():
    limits = TemperatureLimits({"*": 60, "post": 90}, list(BOXES))
    peaks = np.array([30, 80, np.nan, 20])
    assert not limits.find_alarms(peaks, 70).any()
    assert limits.find_alarms(peaks, 85).tolist() == [False] * 4 + [True]


@given(st.floats(-0.25, 0.2), st.integers(0, 99))
def test_projector_matches_opencv(distortion, seed):
    camera = Camera([[190, 0, 81], [0, 188, 58], [0, 0, 1]], [distortion, 0, 0.002, 0], (120, 160))
    pixels = np.random.default_rng(seed).uniform(0, (159, 119), (1, 50, 2))
    points = transform_points(np.linalg.inv(ASIDE), 250 * camera.unproject(pixels)).astype(
        np.float32
    )
    assert abs(Projector(camera).project(points, ASIDE)[0] - pixels).max() < 0.05


def test_condition_fit_accepts_stabilised_mesh_recordings(fusion, tmp_path):
    rng, times = np.random.default_rng(0), np.arange(8.0)

    def make_recording(rise):
        pose = make_pose(rng.normal([0, -0.1, 0], 0.04), rng.normal([40, 0, 300], 3))
        heat, rise = cast_rays(RIG.thermal, RIG.pose @ pose)[0], rise * rng.uniform(0.95, 1.05)
        frames = heat + np.multiply.outer(rise * times / 7, heat == 50)
        frames += rng.normal(0, 0.05, frames.shape)
        stabilised = [
            fusion.read_frame(frame, Observation(0, Track(pose))).stabilised for frame in frames
        ]
        return Recording(np.array(stabilised), times, "°C")

    rises = {"normal": 5, "loose plug": 15}
    dataset = {state: [make_recording(rise) for _ in range(5)] for state, rise in rises.items()}
    condition.fit(dataset, model := tmp_path / "solid.model", classifiers=["linear"])
    assert [condition.predict(make_recording(rise), model).verdict for rise in (5, 15)] == list(
        rises
    )
