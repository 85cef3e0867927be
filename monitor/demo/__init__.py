"""A simulated endpoint, and the tour that runs the real service against it."""
