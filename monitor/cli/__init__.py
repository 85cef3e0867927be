"""The command line: thin views, which import heavy modules only when they run."""
