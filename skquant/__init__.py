"""Class prevalence from a classifier's scores and a few labels."""

__version__ = "0.1.0"
