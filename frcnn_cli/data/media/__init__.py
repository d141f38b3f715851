"""Decoding pictures and video."""
