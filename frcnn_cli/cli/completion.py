"""What the shell offers after an option. Where none of these fits, it offers file names."""

from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS


def datasets() -> list[str]:
    from frcnn_cli.data.named import NAMED_SETS

    return list(NAMED_SETS)


def models() -> list[str]:
    from frcnn_cli.models.io.zoo import BUNDLED, PUBLISHED

    return [BUNDLED, *PUBLISHED]


def presets() -> list[str]:
    return [*PRESETS, *PAPER_PRESETS]


def engines() -> list[str]:
    from frcnn_cli.serving.engines import ENGINES

    return list(ENGINES)


def devices() -> list[str]:
    return ["auto", "cpu", "cuda", "mps"]
