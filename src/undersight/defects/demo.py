"""A first run that needs no file: a simulated marquetry panel, inspected beside its truth."""

from undersight.core.result import Result
from undersight.defects.pipeline import inspect
from undersight.metrics.overlap import match_instances
from undersight.simulate import marquetry, simulate


def run_demo() -> Result:
    """The result of `inspect`, with the true defects and a table that compares them."""
    simulation = simulate(marquetry())
    result = inspect(simulation.recording, material="veneer")
    matches = {match.true: match for match in match_instances(result.labels, simulation.labels)}
    rows = []
    for number, defect in enumerate(simulation.specimen.defects, 1):
        match = matches.get(number)
        rows.append(
            {
                "true_defect": number,
                "kind": defect.kind,
                "true_depth_mm": defect.depth,
                "found_as": f"No. {match.found}" if match else "missed",
                "depth_mm": result.findings[match.found - 1].depth_mm if match else None,
                "iou": match and match.iou,
            }
        )
    result.truth = simulation.labels
    result.tables["Simulated truth beside the findings"] = rows
    return result
