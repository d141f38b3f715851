"""The training loop, its recipes and its run folders."""
