"""Compiled forms of the operators, each for one kind of device."""
