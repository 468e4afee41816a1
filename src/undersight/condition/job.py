"""The `JobSpec` of `condition predict`. Its heavy modules are imported on first use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from undersight.condition.results import JOB_NAME, update_result
from undersight.condition.severity import SeverityBands
from undersight.core.job_options import NumberList, RecordingOptions
from undersight.core.job_spec import InputGroup, JobSpec, Tables
from undersight.core.outcome import Outcome
from undersight.core.result import Result, Row


class ConditionOptions(RecordingOptions, frozen=True):
    """The options of `condition.predict`."""

    model: Path
    ambient: Annotated[float, Field(allow_inf_nan=False)] | None = None
    similar_bands: NumberList | None = None
    ambient_bands: NumberList | None = None


def validate_options(options: ConditionOptions) -> None:
    """Raise `InputError` for invalid bands or an unusable model, and cache the model."""
    from undersight.condition.storage import load_model

    SeverityBands.from_options(options.similar_bands, options.ambient_bands, is_kelvin=True)
    load_model(options.model)


def list_inputs(paths: Sequence[Path], options: ConditionOptions) -> list[InputGroup]:
    """Treat a directory as one recording; as a batch if the model takes stills."""
    from undersight.condition.preprocessing.sources import list_stills
    from undersight.condition.storage import load_model

    takes_stills = load_model(options.model).normalizer.takes_stills
    return [(path,) for path in (list_stills(paths) if takes_stills else paths)]


def run_prediction(inputs: InputGroup, options: ConditionOptions) -> Result:
    """Predict the state of one input."""
    from undersight.condition.pipeline import predict

    return predict(inputs[0], **options.to_arguments())


def summarize_batch(outcomes: Sequence[Outcome], options: ConditionOptions) -> Tables:
    """Build the table "trend": one row per input, with each component's rise over ambient."""
    rises = [outcome.details.get("over_ambient", {}) for outcome in outcomes]
    components = dict.fromkeys(name for by_component in rises for name in by_component)
    rows: list[Row] = [
        {
            "input": str(outcome.input),
            "recorded": outcome.details.get("recorded"),
            "verdict": outcome.verdict or "failed",
            "status": outcome.status,
            "worst_severity": outcome.details.get("worst_severity"),
            "ambient": outcome.details.get("ambient"),
        }
        | {f"{name} over ambient": by_component.get(name) for name in components}
        for outcome, by_component in zip(outcomes, rises, strict=True)
    ]
    return {"trend": rows}


CONDITION_JOB = JobSpec(
    JOB_NAME,
    ConditionOptions,
    run=run_prediction,
    list_inputs=list_inputs,
    validate_options=validate_options,
    update_result=update_result,
    summarize_batch=summarize_batch,
)
