"""The median SNR of each method on the simulated marquetry, with and without pre-processing.

python -m benchmarks.transforms_snr
"""

import numpy as np

import undersight
from benchmarks.measure import print_table
from undersight.simulate import Simulation, marquetry, simulate

SEED = 7  # the pre-processing was developed on other seeds


def compute_median_snrs(simulation: Simulation, raw: bool) -> dict[str, float]:
    result = undersight.enhance(simulation.recording, "all", mask=simulation.labels, raw=raw)
    return {
        row["method"]: float(np.median([snr or 0 for key, snr in row.items() if key != "method"]))
        for row in result.tables["SNR by method"]
    }


def main() -> None:
    columns = {}
    for heating in ("flash", "pulse"):
        simulation = simulate(marquetry(SEED, heating))
        columns[heating.capitalize()] = compute_median_snrs(simulation, raw=False)
        columns[f"{heating.capitalize()}, `--raw`"] = compute_median_snrs(simulation, raw=True)
    rows = (
        [method, *(f"{column[method]:.1f}" for column in columns.values())]
        for method in columns["Flash"]
    )
    print_table(["Median SNR", *columns], rows)


if __name__ == "__main__":
    main()
