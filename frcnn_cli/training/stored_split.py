"""A run's images as its folder remembers them, so that it resumes on the same ones."""

import zlib
from collections import defaultdict

import msgspec
import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice
from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.collection import Collection
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import load_parts
from frcnn_cli.data.folder_names import WHOLE
from frcnn_cli.errors import FrcnnError

_MIXERS = np.array([2654435761, 2246822519, 3266489917, 668265263], np.uint64)


def content_keys(dataset: Dataset) -> NDArray[np.uint64]:
    """`[N, 2]`: each image's digest, and a hash of its classes and boxes in whole pixels."""
    objects = dataset.objects
    names = np.array(
        [zlib.crc32(class_key(name).encode(errors="replace")) for name in dataset.classes],
        np.uint64,
    )
    corners = (objects["box"] + 0.4321).astype(np.uint64) @ _MIXERS  # Few corners end in .5679.
    mixed = (corners ^ (corners >> np.uint64(15))) * (2 * names[objects["label"]] + 1) + objects[
        "crowd"
    ]
    labels = np.zeros(len(dataset), np.uint64)
    np.add.at(labels, objects["image"], mixed)
    return np.column_stack([dataset.fingerprints["digest"], labels])


def in_content_order(dataset: Dataset) -> Dataset:
    """An order that names and folders have no part in."""
    return dataset.reordered(np.lexsort(content_keys(dataset).T))


class SplitByContent(msgspec.Struct, frozen=True, tag="content", tag_field="by"):
    train: bytes
    validation: bytes
    """Their images' `content_keys`, in order."""

    @staticmethod
    def of(train: Dataset, validation: Dataset) -> "SplitByContent":
        return SplitByContent(
            *(content_keys(each).astype("<u8").tobytes() for each in (train, validation))
        )

    def restore(
        self, collection: Collection, classes: tuple[str, ...], is_new_place: bool
    ) -> tuple[Dataset, Dataset]:
        """The training and validation images. In a new place, their labels must be the same too."""
        parts, problems = load_parts(collection)
        whole = Dataset.joined([each for part in parts for each in part.splits.values()])
        whole = whole.relabelled(classes)
        wanted = np.frombuffer(self.train + self.validation, "<u8").reshape(-1, 2).tolist()
        free: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for image, (digest, labels) in reversed(list(enumerate(content_keys(whole).tolist()))):
            free[digest][labels].append(image)
        images = [same.pop() if (same := free[digest][labels]) else -1 for digest, labels in wanted]
        changed = [at for at, image in enumerate(images) if image < 0]
        for at in changed:
            images[at] = next((each.pop() for each in free[wanted[at][0]].values() if each), -1)
        if missing := images.count(-1):
            raise FrcnnError(
                f"{collection.description} lacks {missing:,} of the "
                f"{counted(len(images), 'image')} "
                f"that this run began with. {next(iter(problems.values()), '')}".strip()
            )
        if changed:
            text = (
                f"The labels of {counted(len(changed), 'image')} differ from those that this run "
                f"began with, such as {whole.paths[images[changed[0]]]}"
            )
            if is_new_place:
                raise FrcnnError(f"{text}. To train on them, start a new run with --init.")
            notice(text)
        cut = len(self.train) // 16
        train, validation = np.split(np.array(images, np.int64), [cut])
        return whole.reordered(train), whole.reordered(validation)


class SplitByName(msgspec.Struct, frozen=True, tag="name", tag_field="by"):
    """Of one dataset, by its splits' names and its images' ids. Content cannot be checked."""

    train: str
    validation: str | None
    held_out: tuple[str, ...]

    def restore(
        self, collection: Collection, classes: tuple[str, ...], is_new_place: bool
    ) -> tuple[Dataset, Dataset]:
        source = collection.sources[0]
        if is_new_place:
            notice(
                "This run knows its images by name only, and cannot check that they are the same."
            )
        labelled = source.load(self.train if self.train in source.splits else WHOLE).relabelled(
            classes
        )
        if self.validation:
            return labelled, source.load(self.validation).relabelled(classes)
        held_out = labelled.having_ids(self.held_out)
        if not len(held_out):
            raise FrcnnError(f"The images that the run held out are no longer in {source.locator}.")
        return labelled.having_ids(self.held_out, invert=True), held_out
