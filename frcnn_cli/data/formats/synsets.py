"""Names for WordNet's synset ids, such as `n02084071`, which ImageNet's labels hold."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.text import read_lines


def name_synsets(synsets: Sequence[str], name_file: str | None) -> list[str]:
    """As the set's `name_file` has them, or else by WordNet's first word for each.

    Synsets that share a name, such as the two cranes, also keep their ids.
    """
    names = _read_names(Path(name_file)) if name_file else {}
    if not names.keys() >= set(synsets):
        words = _read_names(_timm_table("imagenet_synset_to_lemma.txt"))
        # All of ILSVRC's count, so that a part of it names its classes as the whole does.
        known = [*_timm_table("imagenet_synsets.txt").read_text().split(), *synsets]
        names = {synset: words.get(synset, synset) for synset in known} | names
    uses = Counter(map(class_key, names.values()))
    return [
        names[synset] + f" ({synset})" * (uses[class_key(names[synset])] > 1) for synset in synsets
    ]


def _read_names(path: Path) -> dict[str, str]:
    """Lines such as `n02119789 1 kit_fox`, the devkit's, or `n01440764 tench, Tinca tinca`."""
    names = {}
    for _, line in read_lines(path):
        synset, *words = line.partition(",")[0].split() or [""]
        is_numbered = len(words) > 1 and words[0].isdecimal()
        names[synset] = " ".join(words[is_numbered:]).replace("_", " ") or synset
    return names


def _timm_table(name: str) -> Path:
    """Found without importing timm, which would import torch."""
    return Path(str(distribution("timm").locate_file(f"timm/data/_info/{name}")))
