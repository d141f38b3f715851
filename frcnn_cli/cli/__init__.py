"""One module per command: options in, one call, rendering out."""
