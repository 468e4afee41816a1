"""Measures of how well defects show in a map, and of how well they were detected."""

from undersight.metrics.confusion import build_confusion_rows, confusion
from undersight.metrics.detection import AveragePrecision, average_precision, pair_shapes
from undersight.metrics.overlap import (
    InstanceMatch,
    PixelScores,
    compute_overlaps,
    match_instances,
    pixel_scores,
)
from undersight.metrics.pod import DetectionCurve, SignalResponseCurve, fit_pod, fit_signal_response
from undersight.metrics.snr import snr
from undersight.metrics.tolerance import TolerantScores, tolerant_scores

__all__ = [
    "AveragePrecision",
    "DetectionCurve",
    "InstanceMatch",
    "PixelScores",
    "SignalResponseCurve",
    "TolerantScores",
    "average_precision",
    "build_confusion_rows",
    "compute_overlaps",
    "confusion",
    "fit_pod",
    "fit_signal_response",
    "match_instances",
    "pair_shapes",
    "pixel_scores",
    "snr",
    "tolerant_scores",
]
