"""Assigning anchors or regions to true boxes."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from frcnn_cli.ops.boxes import area, intersection, iou

PAIRS_PER_CHUNK = 1 << 24
"""Bounds the IoU matrix, which would take gigabytes on a crowded image."""

IGNORED_COVER = 0.5
"""A candidate with more of its area than this inside an ignored region is not background."""


class Targets(NamedTuple):
    """Ground truth, padded to G slots an image. A padding slot is neither valid nor ignored."""

    boxes: Tensor  # [N, G, 4]
    labels: Tensor  # [N, G], indexing the class list
    valid: Tensor  # [N, G], objects to learn
    ignored: Tensor  # [N, G], crowds and other regions that are neither object nor background
    seeds: Tensor  # [N], from which each image's samples are drawn
    extras: dict[str, Tensor] = {}  # noqa: RUF012
    """What further heads learn from, by name: `[N, G, ...]` each."""

    def to(self, device: torch.device | str) -> "Targets":
        """Copy to `device`: with no wait if it is CUDA's, the only one on which that is safe."""
        cuda = torch.device(device).type == "cuda"
        moved = partial(Tensor.to, device=device, non_blocking=cuda)
        extras = {name: moved(tensor) for name, tensor in self.extras.items()}
        return Targets._make([*map(moved, self[:-1]), extras])  # type: ignore[arg-type]


class Matches(NamedTuple):
    target: Tensor  # [N, A], the true box that each candidate overlaps most
    foreground: Tensor  # [N, A]
    background: Tensor  # [N, A]
    overlap: Tensor  # [N, A], the IoU with `target`


def match(
    candidates: Tensor,
    targets: Targets,
    foreground_iou: float,
    background_iou: float,
    allow_low_quality_matches: bool,
) -> Matches:
    """Label `[N or 1, A, 4]` candidates.

    With `allow_low_quality_matches`, each true box's best ones are foreground whatever their IoU.
    """
    images, slots = targets.valid.shape
    count = candidates.shape[1]
    best = candidates.new_zeros(images, count)
    target = torch.zeros_like(best, dtype=torch.long)
    closest = torch.zeros_like(best, dtype=torch.bool)
    covered = torch.zeros_like(best)
    step = max(1, PAIRS_PER_CHUNK // (images * count))
    for start in range(0, slots, step):
        chunk = slice(start, start + step)
        shared = intersection(targets.boxes[:, chunk], candidates)
        overlap = iou(targets.boxes[:, chunk], candidates, shared) * targets.valid[:, chunk, None]
        chunk_best, chunk_target = overlap.max(dim=1)
        target = torch.where(chunk_best > best, chunk_target + start, target)
        best = torch.maximum(best, chunk_best)
        covered = torch.maximum(covered, (shared * targets.ignored[:, chunk, None]).amax(dim=1))
        if allow_low_quality_matches:
            highest = overlap.amax(dim=2, keepdim=True)
            closest = closest | (overlap == torch.where(highest > 0, highest, -1)).any(dim=1)
    foreground = (best >= foreground_iou) | closest
    uncovered = covered <= IGNORED_COVER * area(candidates)
    return Matches(target, foreground, (best < background_iou) & ~foreground & uncovered, best)


def closest_candidates(candidates: Tensor, targets: Targets) -> Tensor:
    """`[N, G]`: which of `[N or 1, A, 4]` candidates each true box overlaps most."""
    step = max(1, PAIRS_PER_CHUNK // (len(targets.boxes) * candidates.shape[1]))
    chunks = targets.boxes.split(step, dim=1)
    return torch.cat([iou(chunk, candidates).argmax(dim=2) for chunk in chunks], dim=1)


def owners(places: Tensor, valid: Tensor, count: int) -> Tensor:
    """`[N, count]`: the last of the `valid` true boxes that claims each place, or else -1."""
    slots = torch.arange(places.shape[1], device=places.device)
    claims = torch.where(valid, slots, -1).float()
    nobody = claims.new_full((len(places), count), -1)
    return nobody.scatter_reduce(1, places, claims, "amax").long()


def owns(owner: Tensor, places: Tensor) -> Tensor:
    """`[N, G]`: which true boxes got the place that they claimed."""
    return owner.gather(1, places) == torch.arange(places.shape[1], device=places.device)
