import numpy as np
import pytest

from frcnn_cli.data.content.survey import SURVEY
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.splits import hold_out

SEEDS = range(20)


def pool_of(seed, photos, labels=None):
    """Image `n` is a copy of photo `photos[n]`, and holds the classes `labels[n]`."""
    photos = np.asarray(photos)
    rows = np.zeros(len(photos), SURVEY)
    digests = np.random.default_rng(seed).integers(2**64, size=photos.max() + 1, dtype=np.uint64)
    rows["digest"], rows["size"] = digests[photos], 100
    labels = labels or [[0]] * len(photos)
    objects = [
        (n, label, (1, 1, 9, 9), 64, 0, 0, 0) for n, own in enumerate(labels) for label in own
    ]
    names, objects = np.arange(len(photos)).astype(str), np.array(objects, OBJECT)
    return Dataset(tuple("abcdefgh"), names, names, rows["size"], objects, fingerprints=rows)


def split(pool, most=1000, trained=(), kept_out=()):
    marks = (np.isin(np.arange(len(pool)), each) for each in (trained, kept_out))
    return hold_out(pool, most, *marks)


def classes_in(pool, chosen):
    return set(pool.where(chosen).objects["label"].tolist())


def test_about_fifteen_in_a_hundred_are_held_out_however_many_copies_there_are():
    for copies in (1, 5):
        held = split(pool_of(0, np.arange(1500).repeat(copies)), most=10_000)
        assert held.mean() == pytest.approx(0.15, abs=0.025)


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_stay_whole_classes_reach_both_sides_and_order_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    photos = rng.integers(60, size=90)
    rare = rng.choice(np.unique(photos), 8, replace=False)
    extra = dict(zip(rare, [1, 1, 2, 2, 3, 3, 3, 4], strict=True))
    pool = pool_of(seed, photos, [[0, extra.get(photo, 0)] for photo in photos])
    held, order = split(pool), rng.permutation(90)
    assert not set(photos[held]) & set(photos[~held])
    assert classes_in(pool, held) == {0, 1, 2, 3}
    assert classes_in(pool, ~held) == {0, 1, 2, 3, 4}
    assert (split(pool.reordered(order)) == held[order]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_classes_that_share_images_are_exchanged_to_reach_both_sides(seed):
    pool = pool_of(seed, range(24), [[1, 2], [2, 3], [3, 4], [4, 1]] + [[0]] * 20)
    held = split(pool)
    assert classes_in(pool, held) == classes_in(pool, ~held) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_growth_never_takes_an_image_from_training(seed):
    pool = pool_of(seed, range(900))
    small, middle, large = (split(pool.subset(range(n)), most=70) for n in (150, 300, 900))
    assert (small == middle[:150]).all()
    assert large.sum() == 70 and not (large[:300] & ~middle).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_one_huge_group_swallows_neither_side(seed):
    held = split(pool_of(seed, [0] * 160 + list(range(1, 41))))
    assert not held[:160].any() and 10 <= held.sum() <= 20


@pytest.mark.parametrize("seed", SEEDS)
def test_two_groups_are_enough(seed):
    assert split(pool_of(seed, [0, 1])).sum() == 1
    assert split(pool_of(seed, [0, 1], [[0], [1]])).sum() == 1
    assert split(pool_of(seed, [0, 0, 0, 1], [[]] * 4)).tolist() == [False] * 3 + [True]


def test_one_group_or_none_gives_nothing_to_validate_on():
    pool = pool_of(0, [0, 0, 0])
    assert not split(pool).any() and not len(split(pool.subset([])))


@pytest.mark.parametrize("seed", SEEDS)
def test_ancestors_decide_before_the_draw(seed):
    pool = pool_of(seed, np.arange(40).repeat(2))
    held = split(pool, trained=range(0, 40, 2), kept_out=[1, 41, 43])
    assert not held[:40].any() and held[40:44].all() and not held[44:].all()
    assert not split(pool, trained=range(80)).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_new_images_are_not_all_taken_for_validation(seed):
    held = split(pool_of(seed, range(104)), trained=range(100))
    assert 1 <= held.sum() < 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rare_class_is_validated_within_the_limit(seed):
    pool = pool_of(seed, range(200), [[1], [1], [2], [2]] + [[0]] * 196)
    held = split(pool, most=10)
    assert held.sum() == 10 and classes_in(pool, held) == {0, 1, 2}
