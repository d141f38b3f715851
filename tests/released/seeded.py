import zlib

import numpy as np


def seeded(name, shape):
    """Stands for the weights, which would be too large to keep."""
    values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    if name.endswith("gain"):
        return values * 0.4 + 0.8
    if len(shape) > 1:
        return (values - 0.5) * 4.5 / np.sqrt(np.prod(shape[1:]), dtype=np.float32)
    return np.asarray(values + 0.5 if name.endswith(("weight", "var")) else (values - 0.5) / 5)
