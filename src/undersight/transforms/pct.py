"""Principal component thermography."""

from typing import Any

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput
from undersight.transforms.scaled_matrix import Scaling
from undersight.transforms.truncated_svd import build_component_maps, compute_subspace

DEFAULT_COMPONENT_COUNT = 10


def pct(
    frames: Any,
    components: int | None = None,
    scaling: Scaling = "centre",
    *,
    roi: Region | None = None,
) -> Maps:
    """Principal component thermography (Rajic, 2002).

    Parameters
    ----------
    frames : (frames, rows, columns).
    components : the number of maps. Default: 10, or the number of frames if that is smaller.
    scaling : "centre" (subtract each frame's mean), "standardise" (also divide by its standard
        deviation), "pixel-centre" or "pixel-standardise" (the same per pixel), or "none".
    roi : a box or a mask.

    Returns
    -------
    Singular images times their singular values, strongest first, with positive third moments.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> pct([[[0, 0, 9]], [[0, 0, 12]]], components=1).images.round(3)
    array([[[-5., -5., 10.]]], dtype=float32)
    """
    return MethodInput.from_frames(frames, None, roi).run_method(plan_pct, components, scaling)


def plan_pct(
    source: MethodInput, components: int | None = None, scaling: Scaling = "centre"
) -> Plan[Maps]:
    count = min(DEFAULT_COMPONENT_COUNT, len(source.frames)) if components is None else components
    subspace = yield from compute_subspace(source, count, scaling)
    return build_component_maps(subspace.matrix, subspace.scores, "PC")
