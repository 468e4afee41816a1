"""Contact sheets of failures, and probability-of-detection curves."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy.scores import CaseScore, collect_pod_trials, select_defect_labels
from undersight import Recording, Result
from undersight.metrics import fit_pod

SHEET_ROWS, SHEET_COLUMNS = 6, 2
LEGEND = (
    "Simulated. Truth: green found, red missed, grey not qualifying. "
    "Findings: cyan, pink false, yellow not a defect."
)


@dataclass
class CasePreview:
    """The images of one case on a contact sheet."""

    score: CaseScore
    defect_labels: np.ndarray
    non_defect_mask: np.ndarray
    images: dict[str, np.ndarray]


def build_preview(score: CaseScore, recording: Recording, result: Result) -> CasePreview:
    frames, times = np.asarray(recording.frames, np.float32), score.truth.times
    onset = min(int(np.searchsorted(times, 0)), len(frames) - 2)
    cold = frames[:onset].mean(axis=0) if onset else 0
    span = len(frames) - onset
    images = {
        "early": frames[onset : onset + 1 + span // 50].mean(axis=0) - cold,
        "middle": frames[onset + span // 5 : onset + span // 2 + 1].mean(axis=0) - cold,
    }
    if result.best_map is not None:
        images[result.best_map] = np.array(result.maps[result.best_map])
    labels = select_defect_labels(result)
    return CasePreview(score, labels, (result.labels > 0) & (labels == 0), images)


def draw_contact_sheets(previews: list[CasePreview], directory: Path, stem: str) -> None:
    for stale_path in directory.glob(f"{stem}-[0-9]*.png"):
        stale_path.unlink()
    for sheet_number, start in enumerate(range(0, len(previews), SHEET_ROWS * SHEET_COLUMNS), 1):
        figure = Figure((20, 16))
        grid = figure.subplots(SHEET_ROWS, 3 * SHEET_COLUMNS)
        for axes in grid.flat:
            axes.set_axis_off()
        for preview, row in zip(previews[start:], grid.reshape(-1, 3), strict=False):
            _draw_preview(preview, row)
        figure.suptitle(LEGEND, y=0.995)
        figure.subplots_adjust(0, 0, 1, 0.96, 0.03, 0.12)
        figure.savefig(directory / f"{stem}-{sheet_number}.png", dpi=80)


def _draw_preview(preview: CasePreview, row) -> None:
    score, truth = preview.score, preview.score.truth
    for axes, (title, image) in zip(row, preview.images.items(), strict=False):
        low, high = np.nanpercentile(image, (0.5, 99.5))
        axes.imshow(image, cmap="gray", vmin=low, vmax=high)
        axes.set_title(title)
    row[0].set_title(f"{score.name}: early")
    row[1].set_title(f"{truth.material}, {truth.heating}: {score.verdict}")
    outlines = []
    for trial in score.trials:
        colour = "lime" if trial.finding else "red"
        outlines.append(
            (truth.labels == trial.defect.id, colour if trial.defect.is_qualifying else "silver")
        )
    is_false = np.isin(preview.defect_labels, [finding.id for finding in score.false_defects])
    outlines += [((preview.defect_labels > 0) & ~is_false, "cyan"), (is_false, "magenta")]
    for mask, colour in (*outlines, (preview.non_defect_mask, "yellow")):
        if mask.any() and not mask.all():
            row[1].contour(mask, [0.5], colors=colour, linewidths=1)


def draw_pod(groups: dict[str, list[CaseScore]], path: Path) -> None:
    """Draw one curve per group, for all defects and for the visible ones."""
    figure = Figure((10, 4), layout="constrained")
    titles = {False: "All defects", True: "Recorded long enough, contrast at least 3 × noise"}
    sizes = np.geomspace(0.8, 16, 200)
    for visible_only, axes in zip(titles, figure.subplots(1, 2, sharey=True), strict=True):
        for index, (name, scores) in enumerate(groups.items()):
            ratios, hits = collect_pod_trials(scores, visible_only)
            colour, label = f"C{index}", f"{name}, {len(ratios)} defects"
            if curve := fit_pod(ratios, hits) if len(hits) else None:
                axes.plot(sizes, curve.probability(sizes), colour)
            if curve and curve.a90_95:
                axes.plot(curve.a90_95, 0.9, "D", color=colour)
                label += f", 90/95 at {curve.a90_95:.1f} (◆)"
            axes.plot(ratios, hits + 0.025 * index, "|", color=colour, alpha=0.5, label=label)
        axes.axhline(0.9, color="grey", linewidth=0.5)
        axes.set(xscale="log", xlim=sizes[[0, -1]], xlabel="diameter / depth")
        axes.set_xticks([1, 2, 3, 5, 10, 15], ["1", "2", "3", "5", "10", "15"])
        axes.set_title(titles[visible_only])
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.1))
    figure.supylabel("probability of detection at IoU 0.5")
    figure.suptitle("Simulated specimens")
    figure.savefig(path, dpi=110)
