"""What a client may request. Paths are relative to the served directory."""

from typing import Annotated

from pydantic import BaseModel, Field

from undersight.core.errors import InputError
from undersight.core.job_options import PositiveNumber, RecordingOptions
from undersight.core.roi import Box
from undersight.jobs.registry import DEMO_NAMES, get_job
from undersight.web.workspace import Workspace

MAX_INPUTS = 10_000
FILE_OPTIONS = ("model", "library", "control")


class RequestOptions(RecordingOptions, frozen=True):
    """The commands' options of the same names. A job ignores those that it does not have."""

    fps: PositiveNumber | None = None
    pixel_size: PositiveNumber | None = None
    material: str | None = None
    diffusivity: PositiveNumber | None = None
    roi: Box | None = None
    model: str | None = None
    library: str | None = None
    control: str | None = None
    risk: PositiveNumber | None = None


class JobRequest(BaseModel, extra="forbid"):
    """A job on ``inputs``, or its ``demo``. ``into`` is a result to recompute from one input."""

    job: str
    inputs: Annotated[list[str], Field(max_length=MAX_INPUTS)] = []
    demo: bool = False
    options: RequestOptions = RequestOptions()
    into: str | None = None

    def check_request(self, workspace: Workspace) -> None:
        """Raise ``InputError`` if it is incomplete, or a path leads out of the served directory."""
        if self.demo == bool(self.inputs):
            raise InputError("give either inputs or demo")
        if self.into is not None and len(self.inputs) != 1:
            raise InputError("into: expected exactly one input")
        for path in (*self.inputs, *self.options.to_arguments(*FILE_OPTIONS).values(), self.into):
            if path is not None:
                workspace.resolve_readable_path(path)
        if self.demo:
            if self.job not in DEMO_NAMES:
                raise InputError(f"job: {self.job!r} has no demo")
            return
        for name, field in get_job(self.job).options_type.model_fields.items():
            if field.is_required() and name not in self.options.to_arguments():
                raise InputError(f"this job needs a {name}; choose one")
