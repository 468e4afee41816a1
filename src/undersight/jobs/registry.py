"""The only list of the jobs. A job's module is imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from undersight.core.errors import InputError

if TYPE_CHECKING:
    from undersight.core.job_spec import JobSpec
    from undersight.core.result import Result

# Each job's name, with its JobSpec as "module:attribute".
_JOBS: dict[str, "str | JobSpec[Any]"] = {
    "defects": "undersight.defects.job:DEFECTS_JOB",
    "enhance": "undersight.defects.enhancement.job:ENHANCE_JOB",
    "detect": "undersight.learn.detection.job:DETECT_JOB",
    "cracks": "undersight.cracks.job:CRACKS_JOB",
    "oddy": "undersight.oddy.job:ODDY_JOB",
    "condition": "undersight.condition.job:CONDITION_JOB",
    "handheld": "undersight.handheld.job:HANDHELD_JOB",
}
DEMO_NAMES = ("defects", "cracks", "oddy", "condition", "handheld")  # packages with a demo.py


def list_job_names() -> list[str]:
    """Return the names of all registered jobs."""
    return list(_JOBS)


def get_job(name: str) -> "JobSpec[Any]":
    """Return the spec of the job ``name``. Raises ``InputError`` if there is no such job."""
    if name not in _JOBS:
        raise InputError(f"job: expected one of {', '.join(_JOBS)}, but got {name!r}")
    entry = _JOBS[name]
    if not isinstance(entry, str):
        return entry
    module_name, attribute = entry.split(":")
    spec: JobSpec[Any] = getattr(import_module(module_name), attribute)
    return spec


def find_job(name: str) -> "JobSpec[Any] | None":
    """Return the spec of the job ``name``, or None. Training reports, for example, have none."""
    return get_job(name) if name in _JOBS else None


def run_demo(name: str) -> "Result":
    """Run one of `DEMO_NAMES` on simulated data."""
    result: Result = import_module(f"undersight.{name}.demo").run_demo()
    return result


@contextmanager
def register_job(spec: "JobSpec[Any]") -> Iterator[None]:
    """Register a further job in this process, for the duration of the block."""
    if spec.name in _JOBS:
        raise InputError(f"job: the name {spec.name!r} is already registered")
    _JOBS[spec.name] = spec
    try:
        yield
    finally:
        del _JOBS[spec.name]
