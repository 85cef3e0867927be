"""A reader for each format of result file. Each is a function from a file to its results."""
