"""Demos whose inputs are written as files, so that frames can be played and coupons corrected."""

from undersight.core.files.atomic import write_atomically
from undersight.io.storage.arrays import encode_image
from undersight.web.job_request import JobRequest, RequestOptions
from undersight.web.workspace import UPLOADS_DIRECTORY, Workspace

_PANEL, _PHOTO, _LIBRARY = (
    f"{UPLOADS_DIRECTORY}/demo/{name}"
    for name in ("marquetry.h5", "simulated-test.jpg", "simulated.library")
)


def _build_defects_request(workspace: Workspace) -> JobRequest:
    from undersight.io import convert
    from undersight.simulate import marquetry, simulate

    if not (path := workspace.resolve_path(_PANEL)).exists():
        convert(simulate(marquetry()).recording, path)
    return JobRequest(job="defects", inputs=[_PANEL], options=RequestOptions(material="veneer"))


def _build_oddy_request(workspace: Workspace) -> JobRequest:
    """The demo has its own library, so that no simulated coupon enters the museum's."""
    from undersight.oddy.demo import build_demo_library, render_demo_photo

    if not (path := workspace.resolve_path(_PHOTO)).exists():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(encode_image(render_demo_photo("TPU", 1316))[1])
    if not (path := workspace.resolve_path(_LIBRARY)).exists():
        build_demo_library().save(path)
    return JobRequest(job="oddy", inputs=[_PHOTO], options=RequestOptions(library=_LIBRARY))


DEMO_REQUEST_BUILDERS = {"defects": _build_defects_request, "oddy": _build_oddy_request}
