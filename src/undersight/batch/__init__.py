"""Run a job on one input, on many, or on each input that arrives in a directory."""

from undersight.batch.runner import get_exit_code, run_many, run_single_input
from undersight.batch.summary import INDEX_FILE, SUMMARY_FILE
from undersight.core.outcome import Outcome

__all__ = ["INDEX_FILE", "SUMMARY_FILE", "Outcome", "get_exit_code", "run_many", "run_single_input"]
