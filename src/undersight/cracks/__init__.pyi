from .classifier.training import train as train
from .marker_sheet import marker as marker
from .pipeline import find as find
