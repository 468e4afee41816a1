"""A reviewed result, as the JSON that the review page displays."""

from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from undersight.core.errors import UndersightError
from undersight.core.job_options import RecordingOptions
from undersight.core.result import Curves, Disposition, Figure, Finding, Result
from undersight.core.roi import Box
from undersight.io.storage.run_record import read_run_record
from undersight.io.storage.serialization import to_json_value
from undersight.jobs.registry import find_job
from undersight.report import formatting
from undersight.report.outlines import trace_finding_outlines
from undersight.review.decisions import list_decided_findings
from undersight.review.storage import Decision, DecisionStatus
from undersight.web.job_request import FILE_OPTIONS, JobRequest
from undersight.web.result_cache import OpenResult
from undersight.web.workspace import Workspace

MAX_FINDINGS, MAX_TABLE_ROWS = 1000, 100
_REVIEW_KEYS = ("review", "note")


class FindingView(BaseModel):
    """``key`` identifies it in changes. ``facts`` are its fields as text; ``details`` are raw."""

    key: str
    id: int
    label: str
    status: DecisionStatus
    remark: str
    note: str
    box: Box
    loops: list[list[tuple[float, float]]]
    facts: list[tuple[str, str]]
    details: dict[str, JsonValue]


class FigureView(BaseModel):
    """A chart, or else an image that /api/picture returns for its index in the list."""

    section: str
    title: str
    note: str
    curves: dict[str, JsonValue] | None


class ResultView(BaseModel):
    """``tone`` is the status. ``frames`` is 0 without a recording. ``order`` repeats the run."""

    source: str
    job: str
    verdict: str
    headline: str
    tone: str
    disposition: Disposition | None
    simulated: bool
    warnings: list[str]
    shape: tuple[int, int]
    version: str
    has_photo: bool
    maps: list[tuple[str, str]]
    best_map: int
    frames: int
    findings: list[FindingView]
    finding_count: int
    tables: dict[str, formatting.Table]
    figures: list[FigureView]
    files: list[str]
    order: JobRequest | None


def build_result_view(opened: OpenResult, workspace: Workspace) -> ResultView:
    """Return the view of a result with its current review."""
    original, reviewed = opened.result, opened.get_reviewed_result()
    pairs = list_decided_findings(original, opened.read_review())
    original_ids = {finding.id for finding in original.findings}
    reviewed_findings = {finding.id: finding for finding in reviewed.findings}
    map_names = reviewed.maps.names if reviewed.maps else []
    frame_count, warnings = 0, list(reviewed.warnings)
    if opened.input and _has_recording(original):
        try:
            frame_count = len(opened.get_viewer().recording.frames)
        except UndersightError as error:
            warnings.append(f"The frames cannot be shown: {error}")
    return ResultView(
        source=reviewed.source,
        job=reviewed.job,
        verdict=reviewed.verdict,
        headline=formatting.format_headline(reviewed),
        tone=reviewed.status or "",
        disposition=reviewed.disposition,
        simulated=bool(reviewed.details.get("simulated")),
        warnings=warnings,
        shape=reviewed.labels.shape,
        version=str(opened.version),
        has_photo=reviewed.photo is not None,
        maps=list(zip(map_names, reviewed.maps.units, strict=True)) if reviewed.maps else [],
        best_map=map_names.index(reviewed.best_map) if reviewed.best_map in map_names else 0,
        frames=frame_count,
        findings=[
            _build_finding_view(
                original,
                finding,
                decision,
                reviewed_findings.get(finding.id, finding),
                is_drawn=decision.drawn or finding.id not in original_ids,
            )
            for finding, decision in pairs[:MAX_FINDINGS]
        ],
        finding_count=len(pairs),
        tables={
            title: formatting.build_table(rows[:MAX_TABLE_ROWS])
            for title, rows in reviewed.tables.items()
            if rows
        },
        figures=[_build_figure_view(figure) for figure in reviewed.figures],
        files=list(reviewed.files),
        order=_build_rerun_request(opened, workspace),
    )


def _has_recording(result: Result) -> bool:
    spec = find_job(result.job)
    return result.photo is None and bool(spec and issubclass(spec.options_type, RecordingOptions))


def _build_finding_view(
    result: Result, finding: Finding, decision: Decision, updated: Finding, *, is_drawn: bool
) -> FindingView:
    """``updated`` is ``finding`` after the job's ``update_result``, unless it was rejected."""
    if is_drawn:
        loops = [decision.outline]
    else:
        (outline,) = trace_finding_outlines(result.labels, [finding])
        loops = [loop.round(1).tolist() for loop in outline.loops]
    hidden_keys = {"id", "label", "box", *_REVIEW_KEYS, *(["score"] if is_drawn else [])}
    (row,) = formatting.drop_redundant_columns(
        [formatting.format_finding_cells(updated, result.pixel_size)]
    )
    cells = row.items()
    facts = {key: value for key, value in cells if key not in hidden_keys and value is not None}
    details = {key: value for key, value in updated.details.items() if key not in _REVIEW_KEYS}
    return FindingView(
        key=decision.key,
        id=finding.id,
        label=finding.label,
        status=decision.status,
        remark=finding.details["review"],
        note=decision.note,
        box=finding.box,
        loops=loops,
        facts=formatting.format_fields(facts),
        details=to_json_value(details),
    )


def _build_figure_view(figure: Figure) -> FigureView:
    curves = to_json_value(vars(figure.content)) if isinstance(figure.content, Curves) else None
    return FigureView(section=figure.section, title=figure.title, note=figure.note, curves=curves)


def _build_rerun_request(opened: OpenResult, workspace: Workspace) -> JobRequest | None:
    """Return None if the run used an option or a file that the workbench cannot reach."""
    record = read_run_record(opened.directory)
    if record is None or opened.input is None:
        return None
    options = dict(record.options)
    for name in options.keys() & FILE_OPTIONS:
        value = options[name]
        path = value[0] if isinstance(value, list) and len(value) == 1 else value
        options[name] = workspace.find_client_path(path) if isinstance(path, Path) else None
        if options[name] is None:
            return None
    request = {
        "job": record.job,
        "inputs": [workspace.to_client_path(opened.input)],
        "options": options,
        "into": workspace.to_client_path(opened.directory),
    }
    try:
        return JobRequest.model_validate(request)
    except ValidationError:
        return None
