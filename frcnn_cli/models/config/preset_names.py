"""Every preset, under the name that `--preset` takes."""

from frcnn_cli.models.config.dense_presets import DENSE_PAPER_PRESETS, DENSE_PRESETS
from frcnn_cli.models.config.mask_presets import MASK_PAPER_PRESETS, MASK_PRESETS
from frcnn_cli.models.config.paper_presets import BOX_PAPER_PRESETS
from frcnn_cli.models.config.presets import BOX_PRESETS

PRESETS = BOX_PRESETS | MASK_PRESETS | DENSE_PRESETS
PAPER_PRESETS = BOX_PAPER_PRESETS | MASK_PAPER_PRESETS | DENSE_PAPER_PRESETS
"""These train on their papers' schedules, and are not fitted to the data."""
