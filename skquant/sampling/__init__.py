"""Choosing the items to label."""

from skquant.sampling._extend import extend_calibration_sample
from skquant.sampling._plan import SampleSizePlan, plan_sample_size
from skquant.sampling._sample import CalibrationSample
from skquant.sampling._select import select_calibration_sample

__all__ = [
    "CalibrationSample",
    "SampleSizePlan",
    "extend_calibration_sample",
    "plan_sample_size",
    "select_calibration_sample",
]
