"""Grading stored replies again."""
