"""Executing runs, schedules and the job queue."""
