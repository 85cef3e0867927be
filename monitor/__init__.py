"""driftbell. The only public Python names are `Case`, `Reply` and `Grade` in `monitor.graders`."""

__version__ = "0.1.0"
