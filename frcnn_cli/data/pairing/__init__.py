"""Which image each label belongs to.

The exact path comes first. A looser pairing is made only where it is the one that fits and
contradicts nothing that the labels state, and it is reported.
"""
