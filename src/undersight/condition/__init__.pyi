from .model import Model as Model
from .pipeline import predict as predict
from .storage import load_model as load_model
from .training.pipeline import fit as fit
from .training.pipeline import refit as refit
from .trends import trend as trend
