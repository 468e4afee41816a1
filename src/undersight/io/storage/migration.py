"""Fields that results stored by release 0.1.0 lack."""

from collections.abc import Mapping

from undersight.core.result import Result, Status
from undersight.core.text import format_count

_STATUS_BY_VERDICT: dict[str, Status] = {
    **dict.fromkeys(("none found", "sound", "P", "normal", "within limits"), "clear"),
    **dict.fromkeys(("defects", "cracked", "T", "U", "alarm"), "flagged"),
    **dict.fromkeys(("review", "unknown", "not found"), "inconclusive"),
}


def migrate_result(result: Result) -> None:
    """Fill in the status and the headline of a result that was stored without a status."""
    result.status = infer_status(result.verdict, result.severity, result.details)
    map_count = len(result.maps or ())
    result.headline = result.headline or {
        "defects": f"{format_count(len(result.findings), 'defect')} found",
        "none found": "No defects found",
        "enhanced": f"Enhanced into {format_count(map_count, 'map')}" if map_count else None,
    }.get(result.verdict)


def infer_status(
    verdict: str, severity: float | None, details: Mapping[str, object]
) -> Status | None:
    """Return the status of a result that was stored without one."""
    if details.get("conclusive") is False:
        return "inconclusive"
    if verdict == details.get("likeliest_state"):  # a state that the user named, not a verdict
        return "flagged" if severity else "clear"
    return _STATUS_BY_VERDICT.get(verdict, "flagged" if severity else None)
