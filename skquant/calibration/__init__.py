"""Calibrators: scikit-learn classifiers that turn scores into class probabilities."""

from typing import Any

from sklearn.base import clone

from skquant._validation import check_option
from skquant.calibration._auto import AutoCalibrator
from skquant.calibration._base import BaseCalibrator
from skquant.calibration._given import IdentityCalibrator, ModelCalibrator
from skquant.calibration._logistic import BetaCalibrator, PlattCalibrator
from skquant.calibration._piecewise import BinningCalibrator, IsotonicCalibrator, StepCalibrator
from skquant.calibration._softmax import BiasedTemperatureCalibrator, TemperatureCalibrator

__all__ = [
    "AutoCalibrator",
    "BaseCalibrator",
    "BetaCalibrator",
    "BiasedTemperatureCalibrator",
    "BinningCalibrator",
    "IdentityCalibrator",
    "IsotonicCalibrator",
    "ModelCalibrator",
    "PlattCalibrator",
    "StepCalibrator",
    "TemperatureCalibrator",
    "make_calibrator",
]

_BY_NAME: dict[str, type[BaseCalibrator]] = {
    "auto": AutoCalibrator,
    "platt": PlattCalibrator,
    "isotonic": IsotonicCalibrator,
    "binning": BinningCalibrator,
    "temperature": TemperatureCalibrator,
    "step": StepCalibrator,
    "beta": BetaCalibrator,
    "bcts": BiasedTemperatureCalibrator,
    "identity": IdentityCalibrator,
}


def make_calibrator(calibration: Any) -> BaseCalibrator:
    """A new, unfitted calibrator from a name, a calibrator or any scikit-learn model."""
    if isinstance(calibration, BaseCalibrator):
        return clone(calibration)
    if hasattr(calibration, "fit"):
        return ModelCalibrator(calibration)
    return _BY_NAME[check_option(calibration, "calibration", _BY_NAME)]()
