"""Run each from the checkout, as `python -m benchmarks.NAME`. All traffic stays on loopback."""
