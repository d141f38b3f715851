"""A file for each method, which assembles it from parts."""
