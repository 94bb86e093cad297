"""Tests and estimates on observed data. Functions here return numbers, never sentences."""
