"""Pure functions on arrays: no database, clock or network."""
