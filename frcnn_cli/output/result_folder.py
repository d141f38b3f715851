"""Naming each input's result files, so that they replace only results for the same content."""

import itertools
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.media.containers import is_named_as_video, is_video
from frcnn_cli.data.media.images import read_header
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import replacing
from frcnn_cli.output.crops import EarlierCrops, video_stem_in
from frcnn_cli.output.stamps import Stamp, picture_suffix, read_stamp
from frcnn_cli.parallel import ordered_map

Record = dict[str, Any]


class Input(NamedTuple):
    path: Path
    digest: str
    picture_suffix: str


@dataclass(frozen=True)
class Place:
    """Where one input's results go."""

    source: Path
    folder: Path
    name: Path
    """Below `folder`, with the input's own suffix; no two inputs share its stem."""
    stamp: Stamp
    picture_suffix: str
    earlier: dict[Path, Stamp] = field(default_factory=dict)
    """The files that earlier calls wrote here for the same content."""
    stream: str | None = None
    """A stream's public name. `source` is then no file."""

    @property
    def title(self) -> str:
        return self.stream or str(self.source)

    @property
    def is_video(self) -> bool:
        return self.picture_suffix == ".mp4"

    @property
    def record(self) -> Path:
        return self.folder / self.name.with_suffix(".jsonl" if self.is_video else ".json")

    @property
    def picture(self) -> Path:
        return self.folder / self.name.with_suffix(self.picture_suffix)

    @property
    def damage_note(self) -> Path:
        """Present where a video's results lack frames."""
        return self.folder / self.name.with_suffix(".damaged.txt")

    def hierarchy(self, suffix: str) -> Path:
        return self.folder / "hierarchy" / self.name.with_suffix(suffix)

    @property
    def current(self) -> set[Path]:
        """The earlier files that this call would write just as they are."""
        return {path for path, stamp in self.earlier.items() if stamp == self.stamp}

    def stamped(self, **fields: Any) -> Record:
        return {"image": self.title, **self.stamp._asdict(), **fields}

    def write_records(self, records: Iterable[Record]) -> None:
        with replacing(self.record, durable=False) as scratch, scratch.open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    def read_records(self) -> Iterator[Record]:
        with self.record.open("rb") as file:
            yield from map(json.loads, file)

    def remove_stale(self) -> None:
        """Delete what other settings left here, which would contradict the record."""
        for path in self.earlier.keys() - self.current - {self.record}:
            if read_stamp(path) == self.earlier[path]:
                path.unlink()


class ResultFolder:
    """Subfolders repeat the inputs' own, from where those part.

    `record_keys` tell this command's records from another's, and `settings` is its stamps'.
    """

    def __init__(
        self, path: Path, sources: Sequence[Path], record_keys: Collection[str], settings: str
    ) -> None:
        self.path, self._sources = path, sources
        self._record_keys, self._settings = record_keys, settings
        parents = {os.path.dirname(os.path.abspath(source)) for source in sources}
        one_drive = len({os.path.splitdrive(parent)[0] for parent in parents}) == 1
        self._common = os.path.commonpath(parents) if one_drive else None
        self._inputs = {os.path.realpath(source) for source in sources}
        self._video_stems = tuple(each.stem for each in sources if is_named_as_video(each))
        self._crops = EarlierCrops(path)
        self._taken: set[str] = set()
        self.renamed: list[Place] = []
        """The places whose plain name belonged to something else."""

    def places(self, workers: int) -> Iterator[Place | str]:
        """For each source in turn, its place or else why it cannot be read."""
        for each in ordered_map(_identify, self._sources, workers):
            yield each if isinstance(each, str) else self._first_free(each)

    def place_for_stream(self, stem: str, public_name: str) -> Place:
        """What it will deliver is unknown, so its digest is random, and it replaces nothing."""
        place = self._first_free(Input(Path(f"{stem}.mp4"), os.urandom(16).hex(), ".mp4"))
        self.renamed.clear()
        return replace(place, stream=public_name)

    def _first_free(self, source: Input) -> Place:
        path, stamp = source.path, Stamp(source.digest, self._settings)
        inner = Path(os.path.relpath(path.parent, self._common) if self._common else "")
        typed = f"{path.stem}-{path.suffix[1:] or 'file'}"
        stems = itertools.chain((path.stem, typed), (f"{typed}-{n}" for n in itertools.count(2)))
        names = (inner / f"{stem}{path.suffix or '.jpg'}" for stem in stems)
        places = (Place(path, self.path, name, stamp, source.picture_suffix) for name in names)
        place = next(filter(self._claim, places))
        if place.name.stem != path.stem:
            self.renamed.append(place)
        return place

    def _claim(self, place: Place) -> bool:
        """Take `place` unless any of its files is an input, the user's, or another image's."""
        key = str(place.name.with_suffix("")).casefold()
        if key in self._taken or self._is_reserved(place.name.stem):
            return False
        files = [place.record, place.picture, place.damage_note]
        files += [place.hierarchy(suffix) for suffix in (".jpg", ".png")]
        for path in filter(os.path.lexists, files + self._crops.of(place.name, place.is_video)):
            stamp = read_stamp(path, self._record_keys)
            if not stamp or stamp.digest != place.stamp.digest:
                return False
            if os.path.realpath(path) in self._inputs:
                return False
            place.earlier[path] = stamp
        self._taken.add(key)
        return True

    def _is_reserved(self, stem: str) -> bool:
        """YOLO's list of classes and the frames of this call's videos need these names."""
        video = video_stem_in(stem) or ""
        return stem.casefold() == "classes" or video.startswith(self._video_stems)


def _identify(path: Path) -> Input | str:
    try:
        suffix = ".mp4" if is_video(path) else picture_suffix(read_header(path).size)
        return Input(path, content_digest(path), suffix)
    except FrcnnError as error:
        return str(error)
    except OSError as error:
        return f"{path}: {error.strerror}"
