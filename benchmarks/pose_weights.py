"""Fit the weights of the pose classifier, and write them to `pose_weights.json`.

python -m benchmarks.pose_weights LMO --model mesh_colours|generic

It searches every tenth frame of LINEMOD-Occlusion from the first; `pose_linemod --start 1
--every 4` uses none of these. Each stage of a search is a choice among its candidates and "none",
and the weights are those of a conditional logit. In the first of two rounds the true pose is added
to the proposals, so that hard positives are seen. The second round calibrates the bias.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks import pose_linemod
from undersight.handheld.tracking.initialization import pose_classifier
from undersight.handheld.tracking.initialization.mesh_search import MeshSearch, SearchContext

WEIGHTS_PATH = Path(pose_classifier.__file__).with_name("pose_weights.json")
MAX_POSITIVE_ERROR_PX, MIN_NEGATIVE_ERROR_PX = 5, 8
MIN_VISIBLE_FRACTION, RIDGE = 0.4, 0.05


@dataclass
class ChoiceSet:
    """The candidates of one stage of one search. Each `group` has its own bias."""

    features: dict[str, np.ndarray]
    errors_px: np.ndarray
    group: tuple[int, int]  # round, stage


class RecordingSearch(MeshSearch):
    """Records the candidates of each stage of the cascade."""

    def run_cascade(self, context, poses):
        self.stages = [[]]
        return super().run_cascade(context, poses)

    def score_poses(self, *arguments):
        self.stages[-1].append(super().score_poses(*arguments))
        return self.stages[-1][-1]

    def _suppress_duplicates(self, *arguments):
        self.stages.append([])
        return super()._suppress_duplicates(*arguments)


def collect_choices(
    search: RecordingSearch,
    context: SearchContext,
    target: pose_linemod.PoseTarget,
    proposals: np.ndarray,
    round_index: int,
) -> list[ChoiceSet]:
    if round_index == 0 and target.visible_fraction > MIN_VISIBLE_FRACTION:
        proposals = np.concatenate([proposals, target.true_poses[:1]])
    if not len(proposals):
        return []
    search.run_cascade(context, proposals)
    points = search.sampler.vertices[:: 1 + len(search.sampler.vertices) // 40]
    choices = []
    for stage_index, batches in enumerate([*search.stages[:-2], search.stages[-1]]):
        poses = np.concatenate([batch.poses for batch in batches])
        features = {
            name: np.concatenate([batch.features[name] for batch in batches])
            for name in batches[0].features
        }
        errors = target.compute_projection_errors(points, poses)
        choices.append(ChoiceSet(features, errors, (round_index, stage_index)))
    return choices


def fit_weights(choices: list[ChoiceSet], names: list[str]) -> dict[str, float]:
    """Return the weights of `names`, and the bias of the last group."""
    groups = sorted({choice.group for choice in choices})
    features = np.vstack([np.column_stack([c.features[name] for name in names]) for c in choices])
    errors = np.concatenate([choice.errors_px for choice in choices])
    set_ids = np.repeat(np.arange(len(choices)), [len(choice.errors_px) for choice in choices])
    indicators = np.eye(len(groups))[[groups.index(choice.group) for choice in choices]]
    is_labelled = (errors < MAX_POSITIVE_ERROR_PX) | (errors > MIN_NEGATIVE_ERROR_PX)
    mean = features.mean(axis=0)
    design = np.hstack([features - mean, indicators[set_ids]])[is_labelled]
    set_ids, is_positive = set_ids[is_labelled], errors[is_labelled] < MAX_POSITIVE_ERROR_PX
    has_positive = np.bincount(set_ids, is_positive) > 0
    ridge = np.repeat([RIDGE * len(groups) / 2, 0], [len(names), len(groups)])

    def compute_loss(weights):
        odds = np.exp(np.clip(design @ weights, -60, 60))
        positive_odds = np.where(is_positive, odds, 0)
        total = 1 + np.bincount(set_ids, odds)
        selected = np.where(has_positive, np.bincount(set_ids, positive_odds), 1)
        gradient = design.T @ (odds / total[set_ids] - positive_odds / selected[set_ids])
        return np.log(total / selected).sum() + ridge @ weights**2, gradient + 2 * ridge * weights

    solution = minimize(compute_loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    weights = solution[: len(names)]
    values = np.append(weights, solution[-1] - weights @ mean).round(2).tolist()
    return dict(zip([*names, "bias"], values, strict=True))


def prepare_search(search: RecordingSearch, target: pose_linemod.PoseTarget, variant: str):
    """Return the context for "mesh_colours", "palette" (learnt colours) or "shape_only"."""
    palettes = {"mesh_colours": search.mesh_palette, "palette": search.mesh_palette.copy()}
    return search.prepare_context(target.read_frame(), palettes.get(variant))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", choices=["mesh_colours", "generic"], required=True)
    options, cases, choices = parser.parse_args(), [], []
    variants = {"palette": 0.6, "shape_only": 0.9}  # with the least visible fraction of a target
    if options.model == "mesh_colours":
        variants = {"mesh_colours": 0}
    for object_id in pose_linemod.OBJECT_NAMES:
        tracker = pose_linemod.load_tracker(options.directory, object_id)
        for variant, min_visible_fraction in variants.items():
            colours = tracker.device.face_colours
            search = RecordingSearch(tracker.sampler, tracker.search.templates, colours)
            if variant == "shape_only":
                search.face_colours = None
            for target in pose_linemod.iter_targets(options.directory, object_id, np.s_[::10]):
                if target.visible_fraction > min_visible_fraction:
                    proposals = search.propose_poses(prepare_search(search, target, variant))
                    cases.append((search, target, variant, proposals))
    document = json.loads(WEIGHTS_PATH.read_text())
    model = document["models"][options.model]
    for round_index in range(2):
        for search, target, variant, proposals in cases:
            context = prepare_search(search, target, variant)
            context.weights = model["weights"]
            choices += collect_choices(search, context, target, proposals, round_index)
        names = [name for name in model["weights"] if name != "bias"]
        model["weights"] = fit_weights(choices, names)
    WEIGHTS_PATH.write_text(json.dumps(document, indent=2) + "\n")
    print(model["weights"])


if __name__ == "__main__":
    main()
