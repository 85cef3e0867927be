"""Questions about stored runs, and their way in and out as CSV."""
