"""The base of every configuration record."""

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Files store every field, so a default says only what a new design gets."""
