"""Answers to questions about stored runs, shared by the CLI, the API and the dashboard."""
