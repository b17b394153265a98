"""Simulated scores and labels whose true shares are known.

In *intrinsic* data the class causes the score, so the class densities are stable. In *extrinsic*
data the score causes the class, so the calibration curve is stable. The two-class generators and
the four scenarios are those of the Calibrate-Extrapolate paper.
"""

from skquant.datasets._multiclass import make_extrinsic_multiclass, make_intrinsic_multiclass
from skquant.datasets._two_class import (
    SCENARIOS,
    Scenario,
    make_extrinsic,
    make_intrinsic,
    make_scenario,
)

__all__ = [
    "SCENARIOS",
    "Scenario",
    "make_extrinsic",
    "make_extrinsic_multiclass",
    "make_intrinsic",
    "make_intrinsic_multiclass",
    "make_scenario",
]
