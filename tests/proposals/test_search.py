from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from frcnn_cli import selective_search
from frcnn_cli.data.media.synthetic import clouds
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.recall import recall_score
from frcnn_cli.geometry import box_iou
from frcnn_cli.proposals import search
from frcnn_cli.proposals.grouping import group
from frcnn_cli.proposals.planes import filtered, gaussian, planes_in
from frcnn_cli.proposals.regions import PixelBins
from frcnn_cli.proposals.segmentation import DIRECTIONS, STEPS_PER_LEVEL, PixelGraph
from frcnn_cli.proposals.sources import CachedSearch
from tests.helpers import CAT, SHARED, needs_shared


@pytest.fixture(scope="module")
def planes():
    return planes_in("HSV", Image.open(CAT).resize((48, 32)))


def plain_segmentation(planes, k):
    """The paper's algorithm, on sets."""
    smooth = filtered(planes, gaussian(0.8), gaussian(0.8))
    pixels = list(product(*map(range, planes.shape[1:])))
    parts = {pixel: frozenset([pixel]) for pixel in pixels}
    edges = [
        (int(np.linalg.norm(smooth[:, *here] - smooth[:, *there]) * STEPS_PER_LEVEL), here, there)
        for here, (down, across) in product(pixels, DIRECTIONS)
        if (there := (here[0] + down, here[1] + across)) in parts
    ]
    heaviest = {}
    for absorbing in (False, True):
        for weight, here, there in sorted(edges, key=lambda edge: edge[0]):
            ends = parts[here], parts[there]
            limit = min(heaviest.get(end, 0) + k * STEPS_PER_LEVEL / len(end) for end in ends)
            if ends[0] != ends[1] and (min(map(len, ends)) < k if absorbing else weight < limit):
                heaviest[joined := ends[0] | ends[1]] = weight
                parts |= dict.fromkeys(joined, joined)
    return set(parts.values())


def test_the_filter_is_scipy_s(planes):
    wanted = ndimage.gaussian_filter(
        planes.astype(float), 1, (0, 1), mode="nearest", radius=3, axes=(1, 2)
    )
    np.testing.assert_allclose(filtered(planes, gaussian(1, True), gaussian(1)), wanted, atol=1e-3)


@pytest.mark.parametrize("k", [10, 50])
def test_segmentation_matches_the_plain_algorithm(planes, k):
    labels = PixelGraph(planes).segment(k)
    found = {frozenset(map(tuple, np.argwhere(labels == each))) for each in np.unique(labels)}
    assert len(found) > 5 and found == plain_segmentation(planes, k)


@pytest.mark.parametrize("similarities", ["CTSF", "TSF"])
def test_each_merge_joins_the_most_similar_neighbours(planes, similarities):
    labels, bins = PixelGraph(planes).segment(15), PixelBins(planes)
    first = bins.describe(labels)
    hierarchy = group(first, similarities)
    for number, (kept, absorbed) in enumerate(hierarchy.merges):
        # Described afresh from the pixels, where the grouping only averages histograms.
        names, dense = np.unique(labels, return_inverse=True)
        boxes, areas, colours, textures, pairs = bins.describe(dense.astype(np.uint32))
        corners = boxes[pairs]
        around = np.hstack([corners[..., :2].min(axis=1), corners[..., 2:].max(axis=1)])
        both, extent = areas[pairs].sum(axis=1), (around[:, 2:] - around[:, :2]).prod(axis=1)
        scores = textures[pairs].min(axis=1).sum(axis=1) + 1 - both / labels.size
        scores += 1 - (extent - both) / labels.size
        scores += colours[pairs].min(axis=1).sum(axis=1) * ("C" in similarities)
        (chosen,) = np.flatnonzero(np.isin(names[pairs], (kept, absorbed)).all(axis=1))
        assert scores[chosen] == pytest.approx(scores.max(), abs=1e-4)
        assert (hierarchy.boxes[len(first.boxes) + number] == around[chosen]).all()
        labels[labels == absorbed] = kept
    assert len(np.unique(labels)) == 1


def test_the_ranking_follows_the_seed_and_not_the_threads():
    first, again, other = (
        selective_search(CAT, seed=seed, threads=threads)
        for seed, threads in ((0, 1), (0, 2), (1, 1))
    )
    assert np.array_equal(first, again) and not np.array_equal(first[:50], other[:50])
    assert (np.triu(box_iou(first[:, None], first), 1) <= 0.9 + 1e-6).all()
    sides = first[:, 2:] - first[:, :2]
    assert sides.min() >= 12 and sides[:50].mean() > 2 * sides[-500:].mean()


def test_a_large_photo_s_boxes_are_in_its_own_pixels():
    photo, box = Image.new("RGB", (4000, 3000), "white"), (2500, 400, 3300, 2000)
    ImageDraw.Draw(photo).rectangle(box, fill="blue")
    photo.save("large.jpg")
    assert box_iou(selective_search("large.jpg", "single"), np.array(box)).max() > 0.9


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (300, 732), (40, 4000), (1, 400_000)])
def test_odd_sizes_give_boxes_inside_the_image(size):
    pixels = np.resize(clouds(90, 70, np.random.default_rng(0)), (*size[::-1], 3))
    boxes = selective_search(pixels, "quality" if max(size) < 5 else "fast")
    assert boxes.min() == 0 and boxes[:, 2:].max(axis=0).tolist() == list(size)


def test_an_image_is_searched_once_until_it_changes(monkeypatch, tmp_path):
    (photo := tmp_path / "a.png").write_bytes(CAT.read_bytes())
    first = CachedSearch("single")(photo)
    monkeypatch.setattr(search, "selective_search", lambda *_, **__: first[:1])
    assert np.array_equal(CachedSearch("single")(photo), first)
    (kept,) = tmp_path.glob(".cache/**/*.npy")
    kept.write_bytes(kept.read_bytes()[:200])
    assert len(CachedSearch("single")(photo)) == 1
    Image.new("RGB", (9, 9)).save(photo)
    monkeypatch.setattr(search, "selective_search", lambda *_, **__: first[:2])
    assert len(CachedSearch("single")(photo)) == 2


@needs_shared
def test_recall_on_real_photos():
    photos = open_source(str(SHARED / "voc2007-sample")).load("trainval").subset(range(25))
    score = recall_score(photos, map(selective_search, photos.paths))
    assert score.map > 0.9 and score.stats["MABO"] > 0.75
