import numpy as np
import pytest
import trimesh

from undersight.geometry import Camera, make_pose, render
from undersight.geometry.views import ViewSampler

MATRIX = [[150, 0, 77], [0, 140, 62], [0, 0, 1]]
BOX = trimesh.creation.box([80, 60, 40])


def cast_rays(camera, pose):
    """The box's depth by the slab method, which shares nothing with a rasteriser."""
    origin, rays = np.linalg.inv(pose)[:3, 3], camera.rays @ pose[:3, :3]
    hits = (BOX.bounds[:, None, None] - origin) / rays
    enters, leaves = hits.min(axis=0).max(axis=-1), hits.max(axis=0).min(axis=-1)
    return np.where(enters < leaves, enters, 0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("distortion", "mm"), [(None, 0.02), ([-0.3, 0.1, 0, 0], 1.0)])
def test_render_depth_matches_ray_casting(seed, distortion, mm):
    rng, camera = np.random.default_rng(seed), Camera(MATRIX, distortion, (120, 160))
    pose = make_pose(rng.normal(size=3), [*rng.uniform(-60, 60, 2), 180])
    depth, face = render(BOX.vertices, BOX.faces, camera, pose)
    true = cast_rays(camera, pose)
    both = (depth > 0) & (true > 0)
    assert both.sum() > 0.96 * ((depth > 0) | (true > 0)).sum()
    assert np.median(np.abs(depth - true)[both]) < mm
    assert ((face >= 0) == (depth > 0)).all()
    facing = (BOX.face_normals[face[both]] @ pose[:3, :3].T * camera.rays[both]).sum(axis=1)
    assert (facing < 0.02).all()


@pytest.mark.parametrize("position", [(0, 0, -200), (5000, 0, 200)])
def test_render_skips_mesh_outside_view(position):
    camera = Camera(MATRIX, None, (120, 160))
    depth, face = render(BOX.vertices, BOX.faces, camera, make_pose([0, 0, 0], position))
    assert not depth.any() and (face == -1).all()


def test_sample_view_points_lie_on_box_edges_and_faces():
    view = ViewSampler(BOX.vertices, BOX.faces, 100).sample_view(
        np.array([200.0, 150, 180]), 256, 100, 50
    )
    assert ((np.abs(np.abs(view.edges) - BOX.bounds[1]) < 1).sum(axis=1) >= 2).all()
    assert 0 < (~view.outer).sum() <= 45
    assert ((view.edges * view.edge_normals).sum(axis=1)[view.outer] > 0).all()
    assert (view.surface * view.surface_normals).sum(axis=1) == pytest.approx(
        view.surface_normals @ BOX.bounds[1], abs=0.05
    )
