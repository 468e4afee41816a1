"""Measures of an image's quality, with a reference image and without one.

Each takes grey levels from 0 to 255, as (rows, columns).
"""

from undersight.metrics.quality.brisque import brisque, find_brisque_model
from undersight.metrics.quality.fidelity import ms_ssim, mse, psnr, snr
from undersight.metrics.quality.niqe import niqe
from undersight.metrics.quality.piqe import piqe

__all__ = ["brisque", "find_brisque_model", "ms_ssim", "mse", "niqe", "piqe", "psnr", "snr"]
