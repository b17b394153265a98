"""The package's own error and warning."""

__all__ = ["NotIdentifiableError", "PrevalenceWarning"]


class NotIdentifiableError(ValueError):
    """The scores and labels cannot determine the share under the technique's assumption."""


class PrevalenceWarning(UserWarning):
    """An estimate was returned, but the data gives it little support."""
