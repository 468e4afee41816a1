"""`enhance`: run the classical methods on a recording, and compare them."""

from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.recording import Recording
from undersight.core.result import Result
from undersight.core.roi import Region
from undersight.core.text import format_count
from undersight.core.tiles import Plan, run_together
from undersight.core.version import VERSION
from undersight.defects.enhancement.frame_selection import FrameSelection, select_frames
from undersight.defects.enhancement.results import compare_maps
from undersight.defects.enhancement.scores import resolve_known_defects
from undersight.defects.enhancement.surface_pattern import remove_surface_pattern
from undersight.defects.sources import to_recording
from undersight.transforms.method_input import MethodInput
from undersight.transforms.methods import METHODS, parse_method_names
from undersight.transforms.scaled_matrix import Scaling

MethodOptions = Mapping[str, float | str]

_TIME_BINS_PER_MAP = {"components": 2, "bins": 6}  # enough to resolve the last requested map


def enhance(
    recording: Recording | np.ndarray | str | PathLike[str],
    method: str | Iterable[str] = "pct",
    *,
    fps: float | None = None,
    roi: Region | None = None,
    mask: np.ndarray | Result | None = None,
    raw: bool = False,
    components: int | None = None,
    scaling: Scaling | None = None,
    edges: int | None = None,
    degree: int | None = None,
    bins: int | None = None,
    frequency: float | None = None,
) -> Result:
    """Compute the maps of one or more classical methods, from the same pre-processed frames.

    Parameters
    ----------
    recording : a `Recording`, a path, or (frames, rows, columns).
    method : one or more names of `transforms.METHODS`, or "all".
    fps : the frame rate, if the recording has no times or wrong ones.
    roi : a box or a mask.
    mask : known defects, as a mask, a label image or a result of `inspect`.
    raw : do not remove uneven heating and the surface pattern. Periodic heating implies this.
    components, scaling, edges, degree, bins, frequency : passed to the methods that take them.

    Returns
    -------
    The maps, led by the best of each method. With ``mask``, the tables give each defect's SNR
    under each method.

    Raises
    ------
    InputError : an argument is invalid, or a requested method cannot run on this recording.

    Examples
    --------
    >>> cooling = np.r_[0, 0, np.arange(1, 40) ** -0.5].reshape(-1, 1, 1) * np.ones((16, 16))
    >>> cooling[12:, 6:10, 6:10] *= 1.3
    >>> frames = np.random.default_rng(0).normal(20 + 5 * cooling, 0.02)
    >>> result = enhance(frames, "pct", fps=10, mask=cooling[-1] > cooling[-1, 0, 0])
    >>> result.best_map, result.findings[0].snr > 20
    ('PCT: PC 1', True)
    """
    arguments: dict[str, float | str | None] = {
        "components": components,
        "scaling": scaling,
        "edges": edges,
        "degree": degree,
        "bins": bins,
        "frequency": frequency,
    }
    options = {name: value for name, value in arguments.items() if value is not None}
    names = resolve_methods(method, options)
    recording = to_recording(recording, fps)
    shape = recording.frames.shape[1:]
    labels, findings = resolve_known_defects(
        np.zeros(shape, bool) if mask is None else mask, shape, recording.pixel_size
    )

    selection = select_frames(recording, roi)
    # The pattern model assumes one excitation, and time bins would average out a modulation.
    is_raw = raw or selection.heating.periodic or frequency is not None or names == ["lockin"]
    source = selection.cooling
    if not is_raw:
        source = remove_surface_pattern(selection, _count_time_bins(options, len(source.frames)))
    maps_by_title, warnings = _run_methods(source, selection, names, options)
    if mask is not None and not findings:
        warnings.append("The mask has no defect, so there is no SNR table.")

    comparison = compare_maps(maps_by_title, labels, findings)
    settings = {
        "job": "enhance",
        "version": VERSION,
        "methods": names,
        "raw": bool(is_raw),
        "fps": fps,
        "pixel_size": recording.pixel_size,
        "roi": "mask" if np.ndim(roi) == 2 else np.asarray(roi).tolist(),  # type: ignore[arg-type]
        "frames_used": list(selection.frame_range),
        "cold_frames": selection.heating.cold.stop,
        **{name: np.asarray(value).item() for name, value in options.items()},
    }
    if recording.path:
        settings["inputs"] = [str(recording.path)]
    return Result(
        source=recording.source,
        verdict="enhanced",
        job="enhance",
        headline=f"Enhanced into {format_count(len(comparison.maps), 'map')}",
        labels=labels,
        findings=comparison.findings,
        maps=comparison.maps,
        best_map=comparison.best_map,
        details=dict(comparison.details),
        tables=comparison.tables,
        warnings=[*recording.warnings, *selection.warnings, *warnings],
        settings=settings,
    )


def resolve_methods(method: str | Iterable[str], option_names: Iterable[str]) -> list[str]:
    """Return the method names. Raises InputError for an option that none of them takes."""
    names = parse_method_names(method)
    for option in option_names:
        accepting_names = [name for name in METHODS if option in METHODS[name].options]
        if accepting_names and not set(accepting_names) & set(names):
            raise InputError(
                f"{option} is for {', '.join(accepting_names)}, not for {', '.join(names)}"
            )
    return names


def _count_time_bins(options: MethodOptions, frame_count: int) -> int:
    """The time bins that ``options`` need. The methods themselves reject an invalid count."""
    counts = [
        int(count) * _TIME_BINS_PER_MAP[name]
        for name, count in options.items()
        if name in _TIME_BINS_PER_MAP
        and isinstance(count, int | np.integer)
        and count <= frame_count
    ]
    return max(counts, default=0)


def _run_methods(
    source: MethodInput, selection: FrameSelection, names: list[str], options: MethodOptions
) -> tuple[dict[str, Maps], list[str]]:
    """The maps by method title, and warnings. "all" skips the methods that cannot run."""
    may_skip = len(names) == len(METHODS)
    skipped_titles: dict[str, list[str]] = {}  # by reason

    def plan_method(name: str, method_input: MethodInput) -> Plan[Maps | None]:
        method = METHODS[name]
        arguments = {option: options[option] for option in method.options if option in options}
        try:
            return (yield from method.plan(method_input, **arguments))
        except InputError as error:
            if not may_skip or arguments:
                raise
            skipped_titles.setdefault(str(error), []).append(method.title)
            return None

    names_by_input: dict[MethodInput, list[str]] = {}
    for name in names:
        if may_skip and (reason := _get_skip_reason(name, selection, options)):
            skipped_titles.setdefault(reason, []).append(METHODS[name].title)
        else:
            names_by_input.setdefault(selection.heated if name == "lockin" else source, []).append(
                name
            )
    outputs: dict[str, Maps | None] = {}
    for method_input, group in names_by_input.items():
        plans = [plan_method(name, method_input) for name in group]
        outputs |= dict(
            zip(group, run_together(method_input.frames, plans, "Enhancing"), strict=True)
        )

    maps_by_title = {METHODS[name].title: maps for name in names if (maps := outputs.get(name))}
    for title, maps in maps_by_title.items():
        maps.names = [
            name if name.lower().startswith(title.lower()) else f"{title}: {name}"
            for name in maps.names
        ]
        selection.fill_dead_pixels(maps.images)
        _unwrap_phases(maps)
    warnings = [
        f"Skipped: {', '.join(titles)} ({reason})." for reason, titles in skipped_titles.items()
    ]
    rise_titles = [
        METHODS[name].title for name in names if METHODS[name].needs_rise and outputs.get(name)
    ]
    if rise_titles and selection.rise_warning:
        warnings.append(f"Qualitative only: {', '.join(rise_titles)} ({selection.rise_warning}).")
    return maps_by_title, warnings


def _get_skip_reason(name: str, selection: FrameSelection, options: MethodOptions) -> str | None:
    heating = selection.heating
    if METHODS[name].needs_rise and (heating.rescaled or heating.periodic):
        return selection.rise_warning
    if name == "lockin" and not (heating.periodic or "frequency" in options):
        return "the heating is not periodic"
    return None


def _unwrap_phases(maps: Maps) -> None:
    """Wrap each phase to within π of its map's circular mean, so no 2π jump looks like a defect."""
    for image, unit in zip(maps.images, maps.units, strict=True):
        if unit == "rad":
            mean = np.arctan2(np.nansum(np.sin(image)), np.nansum(np.cos(image)))
            image -= 2 * np.pi * np.round((image - mean) / (2 * np.pi))
