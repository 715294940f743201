"""Conditions times seeds, their statistics, and reports."""
