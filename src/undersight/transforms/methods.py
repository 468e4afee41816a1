"""The methods by name, and running several of them in shared passes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan, run_together
from undersight.transforms.dac import plan_dac
from undersight.transforms.dtt import plan_dtt
from undersight.transforms.espct import plan_espct
from undersight.transforms.fourier import plan_modulus, plan_phase
from undersight.transforms.ict import plan_ict
from undersight.transforms.lockin import plan_lockin
from undersight.transforms.method_input import MethodInput
from undersight.transforms.moments import plan_moments
from undersight.transforms.patdt import plan_patdt
from undersight.transforms.pct import plan_pct
from undersight.transforms.plst import plan_plst
from undersight.transforms.polynomial import plan_polynomial
from undersight.transforms.spct import plan_spct
from undersight.transforms.tsr import plan_tsr


@dataclass(frozen=True)
class EnhancementMethod:
    """``options`` are the keywords of ``plan`` that `undersight.enhance` forwards."""

    title: str
    plan: Callable[..., Plan[Maps]]
    options: tuple[str, ...] = ()
    needs_rise: bool = (
        False  # needs the rise above the pre-excitation frame, timed from the heating
    )


METHODS = {
    "pct": EnhancementMethod("PCT", plan_pct, ("components", "scaling")),
    "espct": EnhancementMethod("ESPCT", plan_espct, ("components", "edges")),
    "spct": EnhancementMethod("Sparse PCT", plan_spct, ("components", "scaling")),
    "ict": EnhancementMethod("ICT", plan_ict, ("components",)),
    "plst": EnhancementMethod("PLST", plan_plst, ("components",)),
    "tsr": EnhancementMethod("TSR", plan_tsr, ("degree",), needs_rise=True),
    "ppt": EnhancementMethod("PPT", plan_phase, ("bins",)),
    "modulus": EnhancementMethod("Fourier modulus", plan_modulus, ("bins",)),
    "patdt": EnhancementMethod("PATDT", plan_patdt, needs_rise=True),
    "dtt": EnhancementMethod("DTT", plan_dtt, needs_rise=True),
    "dac": EnhancementMethod("DAC", plan_dac, needs_rise=True),
    "moments": EnhancementMethod("Moments", plan_moments),
    "polynomial": EnhancementMethod("Polynomial", plan_polynomial, ("degree",)),
    "lockin": EnhancementMethod("Lock-in", plan_lockin, ("frequency",)),
}


def parse_method_names(methods: str | Iterable[str]) -> list[str]:
    """Return unique method names from a list or comma-separated text, ignoring case and hyphens."""
    items = [methods] if isinstance(methods, str) else list(methods)
    names = [name.strip().lower().replace("-", "") for item in items for name in item.split(",")]
    if not names or not set(names) <= {*METHODS, "all"}:
        raise InputError(f"method must be all or among {', '.join(METHODS)}, but got {methods!r}")
    return list(METHODS if "all" in names else dict.fromkeys(names))


def several(
    frames: Any,
    methods: str | Iterable[str],
    times: ArrayLike | None = None,
    *,
    roi: Region | None = None,
) -> dict[str, Maps]:
    """Run several `METHODS` with their defaults, sharing each pass over the frames.

    Parameters
    ----------
    frames : (frames, rows, columns).
    methods : names, as a list or separated by commas, or "all".
    times : seconds.
    roi : a box or a mask.

    Returns
    -------
    The maps by method name. "tsr" gives the coefficients and then the derivatives.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> import numpy as np
    >>> maps = several(np.arange(1.0, 21).reshape(20, 1, 1), ["ppt", "moments"])
    >>> maps["moments"].names
    ['skewness', 'kurtosis']
    """
    source, names = MethodInput.from_frames(frames, times, roi), parse_method_names(methods)
    plans = [METHODS[name].plan(source) for name in names]
    return dict(zip(names, run_together(source.frames, plans, "Transforming"), strict=True))
