"""The one place that imports OpenVINO, so that its telemetry never loads. Imports no torch."""

import importlib
import sys
import threading
from typing import Any

_CONVERTER = "openvino.tools.ovc"
_FIRST_USE = threading.Lock()


def import_openvino() -> Any:
    """The package, less its converter, whose import writes an id to disk and reports usage."""
    with _FIRST_USE:
        if "openvino" not in sys.modules:
            # The package imports the converter only if it can. A host program still may, later.
            sys.modules[_CONVERTER] = None  # type: ignore[assignment]
            try:
                importlib.import_module("openvino")
            finally:
                del sys.modules[_CONVERTER]
        importlib.import_module("openvino.passes")  # The package does not load this one itself.
        ov = sys.modules["openvino"]
        # Its first array lets go of the GIL under a C++ lock: two threads there would deadlock.
        ov.Tensor(ov.Type.u8, [1]).data.fill(0)
    return ov
