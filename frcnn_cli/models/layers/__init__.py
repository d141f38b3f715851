"""Building blocks, and stand-ins for torch's layers."""
