"""Errors, atomic files, seeds, devices, statistics and the import of custom components."""
