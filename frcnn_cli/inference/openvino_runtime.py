"""The one place that imports OpenVINO, so that its telemetry never loads. Imports no torch."""

import sys
from functools import cache
from typing import Any

_CONVERTER = "openvino.tools.ovc"


@cache
def import_openvino() -> Any:
    """The package, less its converter, whose import writes an id to disk and reports usage."""
    if "openvino" not in sys.modules:
        # The package imports the converter only if it can. A host program still may, later.
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino.passes
        finally:
            del sys.modules[_CONVERTER]
    return sys.modules["openvino"]
