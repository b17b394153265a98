"""One way to call classifiers, functions and Hugging Face pipelines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._validation import check_option
from skquant.source._items import count_items, list_items
from skquant.source._outputs import (
    Names,
    Output,
    as_names,
    encode_verdicts,
    name_columns,
    read_output,
    select_class,
)
from skquant.source._pipelines import call_pipeline

METHODS = ("predict_proba", "decision_function", "predict")


def choose_method(classifier: Any, method: str) -> str:
    """Return one of ``METHODS``, "pipeline" or "function"."""
    check_option(method, "method", ("auto", *METHODS))
    # Hugging Face pipelines have a predict method too, which gives only the winner's score.
    if method == "auto" and callable(classifier) and hasattr(classifier, "task"):
        return "pipeline"
    for name in METHODS if method == "auto" else [method]:
        if hasattr(classifier, name) and not isinstance(classifier, type):
            return name
    if method != "auto":
        raise TypeError(f"classifier has no {method} method. Choose another, or method='auto'.")
    if not callable(classifier) or isinstance(classifier, type):
        raise TypeError(
            f"classifier must be a function, a Hugging Face pipeline, or an object with one of "
            f"{', '.join(METHODS)}; got a {type(classifier).__name__}."
        )
    return "function"


@dataclass(frozen=True)
class Model:
    """A classifier with the settings that say how to call it and how to read its answers."""

    classifier: Any
    method: str
    per_item: bool
    class_names: Any
    positive_class: Any
    label_classes: Names

    def call(self, items: Any) -> Output:
        """Return the model's own answers, before any naming or selection of columns."""
        if self.method == "pipeline":
            returned: Any = call_pipeline(self.classifier, list_items(items), self.class_names)
        else:
            is_function = self.method == "function"
            function = self.classifier if is_function else getattr(self.classifier, self.method)
            returned = map(function, list_items(items)) if self.per_item else function(items)
        return read_output(returned, count_items(items))

    def interpret(self, output: Output) -> Output:
        """Turn the model's answers into float scores with class names."""
        values, names = output
        if output.has_verdicts or (values.ndim == 1 and self._gives_numbered_verdicts()):
            output = encode_verdicts(values, self.verdicts)
        elif names is None and (classes := self._own_classes()) is not None:
            output = self._name_by_classes(values, classes)
        return select_class(name_columns(output, self.class_names), self.positive_class)

    @property
    def verdicts(self) -> Names:
        """The classes that a model without scores can answer with."""
        listed = None if self.class_names is None else as_names(self.class_names)
        return self._own_classes() or listed or self.label_classes

    def _own_classes(self) -> Names:
        # A bound method, such as model.predict_proba, speaks for its model's classes.
        owner = self.classifier.__self__ if self._bound_method() else self.classifier
        classes = getattr(owner, "classes_", None)
        return None if classes is None else as_names(classes)

    def _bound_method(self) -> str | None:
        name = getattr(self.classifier, "__name__", None)
        return name if name in METHODS and hasattr(self.classifier, "__self__") else None

    def _gives_numbered_verdicts(self) -> bool:
        if (self._bound_method() or self.method) == "predict" and self._own_classes():
            return True
        if self.class_names is not None and not self._own_classes():
            return not isinstance(self.class_names, Mapping) and len(self.class_names) > 1
        # One number per item cannot be a score for three or more classes.
        return self.method == "predict" and len(self.label_classes or ()) > 2

    def _name_by_classes(self, values: Any, classes: list[Any]) -> Output:
        if values.ndim == 1 and len(classes) <= 2:
            if self.positive_class is None or len(classes) == 1:
                return Output(values, classes[-1:])
            is_margin = (self._bound_method() or self.method) == "decision_function"
            values = np.column_stack([-values if is_margin else 1 - values, values])
        if values.shape[1:] != (len(classes),) or self._compares_pairs(len(classes)):
            raise ValueError(
                f"classifier does not return one column for each of its classes, {classes}. "
                "For a support vector machine, set decision_function_shape='ovr'."
            )
        return Output(values, classes)

    def _compares_pairs(self, n_classes: int) -> bool:
        """Three classes make three pairs, so the shape alone does not give this away."""
        if n_classes != 3 or self.method != "decision_function":
            return False
        params: dict[str, Any] = getattr(self.classifier, "get_params", dict)()
        return any(k.endswith("decision_function_shape") and v == "ovo" for k, v in params.items())
