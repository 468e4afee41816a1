"""Join the candidates of one or several recordings into the indications to report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from undersight.defects.analysis import RecordingAnalysis
from undersight.defects.detectors.candidates import Candidate


@dataclass(eq=False)
class FusedCandidate:
    """A confident candidate, and the recordings that show it, clearest first."""

    candidate: Candidate
    analyses: list[RecordingAnalysis]


def fuse_candidates(analyses: Sequence[RecordingAnalysis]) -> list[FusedCandidate]:
    """Merge overlapping candidates. The most confident gives the outline, and all the depth."""
    pairs = [(candidate, analysis) for analysis in analyses for candidate in analysis.candidates]
    groups: list[list[tuple[Candidate, RecordingAnalysis]]] = []
    for candidate, analysis in sorted(pairs, key=lambda pair: -pair[0].score):
        matching = (
            group
            for group in (groups if len(analyses) > 1 else [])
            if group[0][1] is not analysis
            and group[0][0].is_defect == candidate.is_defect
            and group[0][0].has_overlap(candidate)
        )
        if (group := next(matching, None)) is None:
            groups.append([(candidate, analysis)])
        elif all(analysis is not other for _, other in group):
            group.append((candidate, analysis))
    fused = []
    for group in groups:
        # The recordings share their surface and so their false alarms: agreement counts half.
        error_rates = [1 - candidate.score for candidate, _ in group]
        score = 1 - error_rates[0] * float(np.prod(error_rates[1:])) ** 0.5
        log_times = [c.log_time for c, analysis in group if c.log_time and analysis.has_time_scale]
        candidate = replace(group[0][0], score=score, log_time=_average_log_times(log_times))
        if candidate.is_confident:
            fused.append(FusedCandidate(candidate, [analysis for _, analysis in group]))
    return fused


def _average_log_times(log_times: list[tuple[float, float]]) -> tuple[float, float] | None:
    if not log_times:
        return None
    values, scales = np.transpose(log_times)
    return float(np.average(values, weights=scales**-2.0)), float(scales.min())
