"""One module per group of commands, each with its own Typer app."""
