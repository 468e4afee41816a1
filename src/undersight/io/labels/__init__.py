"""Read and write labelled data sets: one module per format, one type for all of them."""

from undersight.io.labels.loader import read_labels
from undersight.io.labels.types import LabelledImage, Labels, Shape
from undersight.io.labels.writer import write_labels

__all__ = ["LabelledImage", "Labels", "Shape", "read_labels", "write_labels"]
