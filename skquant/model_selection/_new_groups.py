"""Keeping a technique that knows groups from taking bags' numbers for the names of its own."""

import copy
from typing import Any

import numpy as np

from skquant.base import BaseQuantifier
from skquant.learned_shift import LearnedShift
from skquant.learned_shift._keys import KeyIndex, Places


class _MatchesNoKey(KeyIndex):
    def locate(self, keys: Any, name: str) -> Places:
        return super().locate(None, name).take(np.zeros(len(keys), np.intp))


def for_new_groups(technique: BaseQuantifier) -> BaseQuantifier:
    """A technique that treats every group as ``predict_prevalence`` treats its target."""
    if not isinstance(technique, LearnedShift):
        return technique
    model = copy.copy(technique._model)
    model.index = _MatchesNoKey(**vars(model.index))
    technique = copy.copy(technique)
    technique._model = model
    return technique
