"""Asking a monitor its cases: the plan of a run, budgets, and the loop that asks and grades."""
