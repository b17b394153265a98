"""Choosing the items to label."""

from skquant.sampling._design import CalibrationSample
from skquant.sampling._select import select_calibration_sample

__all__ = ["CalibrationSample", "select_calibration_sample"]
