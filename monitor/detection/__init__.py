"""Arrays in, numbers out: no database, clock, network or English.

Constants that are called judgement were set by hand. What they give together is measured by
benchmarks/detection_quality.py, and reported in docs/methods/detection.md.
"""
