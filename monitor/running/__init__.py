"""A run from its claim to its verdict, and the commands that make one."""
