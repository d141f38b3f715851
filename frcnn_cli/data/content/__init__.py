"""Knowing an image by what it holds, whatever its name or place."""
