"""Numerical helpers that several estimators share."""
