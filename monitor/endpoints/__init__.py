"""Calling a model: wire formats, streaming, retries and prices."""
