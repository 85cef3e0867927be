"""Incident records, message text and delivery."""
