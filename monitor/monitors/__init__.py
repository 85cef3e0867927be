"""The life of a monitor: enrolling, pausing, renaming, moving its baseline and deleting it."""
