"""Save a result with its HTML report, or draw it as a figure."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from undersight.core.result import Result
from undersight.io.storage import results
from undersight.io.storage.output_directory import replace_output_files
from undersight.report.html_report import write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULT_KIND, REPORT_FILE = "result", "report.html"
RESULT_FILES = (
    REPORT_FILE,
    results.FINDINGS_FILE,
    results.FINDINGS_TABLE_FILE,
    results.LABELS_FILE,
    results.MAPS_FILE,
)


def save(result: Result, folder: str | PathLike[str]) -> Path:
    """Write the report and the data files atomically.

    Parameters
    ----------
    result : the result of any job.
    folder : the output directory. An earlier result there is replaced; a file of it that was
        edited is kept under another name, with a logged warning.

    Returns
    -------
    The path of the HTML report.

    Raises
    ------
    InputError : a file that Undersight did not write has the name of an output file.

    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Result("panel.seq", "none found", np.zeros((4, 5), np.uint16)), folder).name
    'report.html'
    """
    folder = Path(folder).expanduser()
    with replace_output_files(folder, RESULT_KIND) as staging_directory:
        write_files(result, staging_directory)
    return folder / REPORT_FILE


def write_files(result: Result, empty_directory: Path) -> None:
    """Write the files of `save` into an empty directory."""
    results.write_data(result, empty_directory)
    write_report(result, empty_directory / REPORT_FILE)


def plot(result: Result) -> "Figure":
    """A pyplot figure of the findings over the best map, beside the truth where there is one.

    A result of ``enhance`` gives a grid of its maps.

    >>> import numpy as np
    >>> plot(Result("panel.seq", "none found", np.zeros((4, 5), np.uint16))).get_suptitle()
    'panel.seq: none found'
    """
    from undersight.report.figure import draw_result

    return draw_result(result)
