"""Detectors, their parts, their configurations and their files."""
