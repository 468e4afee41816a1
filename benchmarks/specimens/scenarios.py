"""The named scenarios of the test set: a specimen, an excitation and the faults of a recording."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.specimens import disturbances, exports, exposures, parts, structures, views


@dataclass(frozen=True)
class Scenario:
    """The stages of a recording, in the order in which they apply.

    Attributes
    ----------
    generate_panel : ``(rng, has_flaws) -> Panel``; None selects the shared pool of plates.
    is_flawed : cycled over the case index: whether that panel has flaws.
    case_counts : recordings in the development and test splits.
    is_blind : the recording cannot support the verdict `none found`.
    seed_name : the scenario whose random draws this one repeats.
    inspect_options : ``thickness`` or ``roi``, passed to `inspect` from the truth.
    """

    generate_panel: Callable | None = None
    map_view: Callable | None = None
    plan_exposure: Callable = exposures.plan_exposure
    disturbances: tuple[Callable, ...] = ()
    exports: tuple[Callable, ...] = ()
    is_flawed: tuple[bool, ...] = (True, True, True, False)
    case_counts: tuple[int, int] = (4, 16)
    is_blind: bool = False
    seed_name: str | None = None
    inspect_options: tuple[str, ...] = ()


_UNHEATED = Scenario(
    plan_exposure=exposures.plan_no_heating,
    disturbances=(disturbances.add_static_pattern,),
    is_flawed=(False,),
    case_counts=(4, 12),
    is_blind=True,
)
_PARTLY_BLIND = Scenario(is_flawed=(True, False), is_blind=True)

SCENARIOS = {
    "sound": Scenario(parts.generate_homogeneous_plate, is_flawed=(False,), case_counts=(12, 64)),
    # Few frames and lossy exports
    "false-colour-16": Scenario(
        plan_exposure=exposures.plan_first_and_last_frames,
        exports=(exports.export_false_colour, exports.remove_times),
    ),
    "few-frames": Scenario(
        plan_exposure=exposures.plan_few_frames, exports=(exports.remove_times_randomly,)
    ),
    "contrast-stretched": Scenario(exports=(exports.apply_contrast_stretch,)),
    "six-frames": Scenario(
        parts.generate_lettered_plate,
        views.add_background_and_clamp,
        exposures.plan_six_frames,
        exports=(exports.overlay_text, exports.remove_times_randomly),
    ),
    "whole-degrees": Scenario(
        plan_exposure=exposures.plan_every_tenth_frame, exports=(exports.round_to_whole_degrees,)
    ),
    "clipped": Scenario(exports=(exports.clip_export,)),
    "quantised": Scenario(exports=(exports.quantise_export,)),
    "false-colour": Scenario(
        plan_exposure=partial(exposures.plan_exposure, frame_range=(40, 80)),
        exports=(exports.export_false_colour,),
    ),
    "unknown-times": Scenario(exports=(exports.remove_times,)),
    "uneven-times": Scenario(plan_exposure=exposures.plan_uneven_times),
    "unknown-uneven-times": Scenario(
        plan_exposure=exposures.plan_uneven_times, exports=(exports.remove_times,)
    ),
    # Disturbed recordings
    "dropped-frame": Scenario(exports=(exports.drop_frames,)),
    "passing-hand": Scenario(disturbances=(disturbances.add_passing_hand,)),
    "reflection": Scenario(disturbances=(disturbances.add_reflection,)),
    "shutter-freeze": Scenario(exports=(exports.add_shutter_freeze,)),
    "shake": Scenario(disturbances=(disturbances.add_camera_shake,)),
    "correlated-noise": Scenario(plan_exposure=exposures.plan_correlated_noise),
    # Excitations
    "transmission": Scenario(
        parts.generate_back_heated_plate, plan_exposure=exposures.plan_transmission
    ),
    "lock-in": Scenario(parts.generate_lock_in_plate, plan_exposure=exposures.plan_lock_in),
    "cold-air": Scenario(parts.generate_air_cooled_plate, plan_exposure=exposures.plan_cold_air),
    "sunlit-deck": Scenario(
        structures.generate_concrete_deck, plan_exposure=exposures.plan_sunlight
    ),
    # Parts
    "delamination-50": Scenario(
        partial(parts.generate_delaminated_plate, area_fraction=0.5), is_flawed=(True,)
    ),
    "delamination-70": Scenario(
        partial(parts.generate_delaminated_plate, area_fraction=0.7), is_flawed=(True,)
    ),
    "stiffened": Scenario(structures.generate_stiffened_panel),
    "wall-loss": Scenario(parts.generate_corroded_wall),
    "honeycomb": Scenario(structures.generate_honeycomb_panel),
    "plaster": Scenario(
        structures.generate_plastered_wall, plan_exposure=exposures.plan_long_pulse
    ),
    "translucent": Scenario(parts.generate_translucent_laminate),
    "curved": Scenario(map_view=views.wrap_on_cylinder),
    "inlay-pulse": Scenario(parts.generate_inlaid_plate, plan_exposure=exposures.plan_long_pulse),
    # Recordings that cannot support an all-clear
    "unheated-step": replace(_UNHEATED, exports=(exports.add_offset_step,)),
    "unheated-drift": replace(
        _UNHEATED, disturbances=(disturbances.add_static_pattern, disturbances.add_ambient_drift)
    ),
    "unrelated-stills": replace(
        _UNHEATED,
        plan_exposure=exposures.plan_stills,
        disturbances=(disturbances.replace_with_unrelated_scenes,),
        exports=(exports.remove_times_randomly,),
    ),
    "mostly-nan": replace(_PARTLY_BLIND, exports=(exports.mask_most_pixels,)),
    "half-unlit": replace(_PARTLY_BLIND, generate_panel=parts.generate_shadowed_plate),
}
# The same recordings, inspected with an option. They are named like `stiffened+thickness`.
SCENARIOS |= {
    f"{name}+{option}": replace(SCENARIOS[name], seed_name=name, inspect_options=(option,))
    for name, option in (
        ("six-frames", "roi"),
        ("delamination-50", "thickness"),
        ("delamination-70", "thickness"),
        ("stiffened", "thickness"),
        ("wall-loss", "thickness"),
    )
}
