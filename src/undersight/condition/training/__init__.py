"""Data sets, cross-validation, and the `fit` and `refit` pipelines."""
