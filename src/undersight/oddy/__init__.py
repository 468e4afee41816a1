"""Find, measure and rate the coupons of Oddy tests. Names load on first use."""

from typing import TYPE_CHECKING

from undersight.core.lazy import lazy_names

if TYPE_CHECKING:
    from undersight.oddy.batch_summary import judge_tests
    from undersight.oddy.consensus.pipeline import merge_ratings
    from undersight.oddy.library.builder import add_to_library, teach
    from undersight.oddy.library.storage import Library
    from undersight.oddy.pipeline import grade
    from undersight.oddy.rating.verdicts import with_ratings
    from undersight.oddy.training.evaluation import evaluate
    from undersight.oddy.training.pipeline import train

_HOMES = {
    "Library": "library.storage",
    "add_to_library": "library.builder",
    "evaluate": "training.evaluation",
    "grade": "pipeline",
    "judge_tests": "batch_summary",
    "merge_ratings": "consensus.pipeline",
    "teach": "library.builder",
    "train": "training.pipeline",
    "with_ratings": "rating.verdicts",
}

__all__ = [
    "Library",
    "add_to_library",
    "evaluate",
    "grade",
    "judge_tests",
    "merge_ratings",
    "teach",
    "train",
    "with_ratings",
]

__getattr__, __dir__ = lazy_names(__name__, _HOMES)
