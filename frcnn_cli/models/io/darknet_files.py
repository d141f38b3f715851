"""Finding the files that go with a Darknet `.weights`. Imports no torch."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from frcnn_cli.data.text import read_lines
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.models.io.darknet_cfg import read_cfg

_SNAPSHOT = re.compile(r"_(final|last|best|\d+)$")
"""What Darknet appends to the cfg's name as it saves weights."""


def completed_hints(weights: Path, hints: CheckpointHints) -> CheckpointHints:
    """With the cfg's path, and a digest that changes with the cfg and with the class names."""
    hints.refuse(
        "a Darknet model, whose .cfg says how it was built",
        *("anchor_sizes", "anchor_ratios", "mean", "std", "norm_eps", "rpn_nms_iou"),
    )
    cfg = Path(hints.cfg) if hints.cfg else _cfg_beside(weights)
    if not cfg.is_file():
        raise UsageError(f"--cfg {cfg} is no file.")
    design = read_cfg(cfg)
    names = hints.class_names or find_names(weights, cfg, design.class_count)[1]
    digest = hashlib.sha256(ascii((design, names)).encode()).hexdigest()
    return replace(hints, cfg=str(cfg), digest=digest)


def _named(folder: Path, suffix: str) -> dict[str, Path]:
    files = (each for each in sorted(folder.iterdir()) if each.suffix.lower() == suffix)
    return {each.stem: each for each in files if each.is_file()}


def _cfg_beside(weights: Path) -> Path:
    cfgs = _named(weights.parent, ".cfg")
    if cfg := cfgs.get(weights.stem) or cfgs.get(_SNAPSHOT.sub("", weights.stem)):
        return cfg
    raise UsageError(
        f"{weights.name} holds only numbers, and {weights.stem}.cfg is not beside it. "
        "Name its .cfg with --cfg."
    )


def find_names(weights: Path, cfg: Path, count: int) -> tuple[Path | None, tuple[str, ...]]:
    """The list of `count` classes that is named as the model is, or else the only one nearby.

    With neither, the classes go by Darknet's numbers.
    """
    lists: dict[Path, tuple[str, ...]] = {}
    own = []
    for folder in dict.fromkeys(each.resolve().parent for each in (weights, cfg)):
        for source in (*_named(folder, ".names").values(), *_named(folder, ".data").values()):
            with suppress(FrcnnError, OSError):  # Other programs use these suffixes too.
                path = source if source.suffix.lower() == ".names" else _listed_in(source)
                if path and len(names := tuple(line for _, line in read_lines(path))) == count:
                    lists[path] = names
                    own += [path] if source.stem in (weights.stem, cfg.stem) else []
    candidates = own or list(lists)
    if len({lists[path] for path in candidates}) == 1:
        return candidates[0], lists[candidates[0]]
    return None, tuple(map(str, range(count)))


def _listed_in(data: Path) -> Path | None:
    """A `.data` file's paths start from Darknet's own folder, which is often the one above it."""
    if data.stat().st_size > 1 << 16:
        return None
    settings = (line.partition("=") for _, line in read_lines(data))
    stated = next((value.strip() for key, _, value in settings if key.strip() == "names"), "")
    path = Path(PureWindowsPath(stated).as_posix())
    places = (data.parent / path, data.parent.parent / path, data.parent / path.name)
    return next((place for place in places if place.is_file()), None)
