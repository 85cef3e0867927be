"""History on its way in and out: CSV, long JSON lists and the probe log."""
