"""Selective search (Uijlings et al., 2013). Imports no torch."""
