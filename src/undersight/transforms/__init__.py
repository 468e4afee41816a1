"""Thermographic methods: plain arrays in, `Maps` out.

All take (frames, rows, columns) of any real type, as an array, a memory map or a recording's lazy
frames, and a region ``roi``: a box (x0, y0, x1, y1) or a mask. Maps are float32, of the frames'
size, and NaN outside the region and at pixels that are masked or NaN. Without ``times``, frames
are numbered from 1. Every function raises ``InputError`` for an invalid argument.
"""

from undersight.transforms.dac import dac
from undersight.transforms.dtt import dtt
from undersight.transforms.espct import espct
from undersight.transforms.fourier import modulus, ppt
from undersight.transforms.ict import ict
from undersight.transforms.lockin import find_frequency, lockin
from undersight.transforms.methods import METHODS, several
from undersight.transforms.moments import moments
from undersight.transforms.patdt import patdt
from undersight.transforms.pct import pct
from undersight.transforms.plst import plst
from undersight.transforms.polynomial import polynomial
from undersight.transforms.spct import spct
from undersight.transforms.tsr import tsr, tsr_derivatives

__all__ = [
    "METHODS",
    "dac",
    "dtt",
    "espct",
    "find_frequency",
    "ict",
    "lockin",
    "modulus",
    "moments",
    "patdt",
    "pct",
    "plst",
    "polynomial",
    "ppt",
    "several",
    "spct",
    "tsr",
    "tsr_derivatives",
]
