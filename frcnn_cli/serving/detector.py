"""The Python API."""

import difflib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from frcnn_cli.arguments import Numbers
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.media.addresses import is_address, public_name
from frcnn_cli.data.media.images import MAX_MEGAPIXELS, ImageSource, load_picture
from frcnn_cli.data.media.sequences import VideoSource, is_video_source, open_frames
from frcnn_cli.data.media.video import Frame, Video
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.frames import FrameDetections
from frcnn_cli.geometry import Array
from frcnn_cli.inference.suppression import LEAST_SCORE_FOR_COUNTING, SAME_OBJECT_IOU, suppress
from frcnn_cli.inference.tiling import detect_tiled
from frcnn_cli.inference.tracking import LOOKAHEAD, WEAKEST_SCORE, Tracker
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.zoo import CheckpointHints, locate
from frcnn_cli.parallel import ordered_map
from frcnn_cli.precision import Precision
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.serving.model_settings import configured, was_trained_on_tiles

TILES_PER_IMAGE = 100
"""A guess, for choosing the engine."""


class Detector:
    """Finds objects in images.

    Args:
        model: A model's name, a run folder or a model file. By default, the bundled model.
        score: Keep detections with this score or more.
        classes: Keep these classes only.
        masks: Also find each object's mask.
        tile: Look for small objects in large images, tile by tile. By default, only with a model
            that was trained on tiles.
        size: The short side that images are resized to, or the short and the long one.
        iou: Of two boxes of one class that overlap by more than this, keep only the better.
        across_classes: Keep only the best class of an object that is found under several. By
            default it does, unless `score` is below 0.1 or the model's classes may share boxes.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `auto`, `torch`, `onnx`, `openvino` or `cuda-graphs`.
        precision: `float32`, `half` (float16 on a GPU, bfloat16 on the CPU) or `auto`.
        svd: Compress the fc layers: True for the default ranks, or a rank for each.
        proposal_count: Score this many proposals, in place of the model's own number.
        hints: What a torchvision checkpoint cannot tell about itself.
        max_megapixels: Refuse larger image files before decoding them.
        expected_images: About how many images will come. A few favour start-up time, and many
            the throughput of `stream`. By default, the time of each single call.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        score: float = 0.5,
        classes: Iterable[str] | None = None,
        masks: bool = False,
        tile: bool | None = None,
        size: Numbers | None = None,
        iou: float | None = None,
        across_classes: bool | None = None,
        device: str = "auto",
        engine: str = "auto",
        precision: Precision = "auto",
        svd: bool | Sequence[int] = False,
        proposal_count: int | None = None,
        hints: CheckpointHints | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
        expected_images: int | None = None,
    ) -> None:
        if not 0 <= score <= 1:
            raise UsageError(f"The score must be from 0 to 1, not {score}.")
        if iou is not None and not 0 <= iou <= 1:
            raise UsageError(f"The IoU must be from 0 to 1, not {iou}.")
        ranks = None if svd is False else () if svd is True else tuple(svd)
        files = configured(locate(model, hints), Overrides(ranks, proposal_count), size, iou)
        self.name, self.score, self.max_megapixels = files.name, score, max_megapixels
        tiled = was_trained_on_tiles(files) if tile is None else tile
        runs = TILES_PER_IMAGE * (expected_images or 1) if tiled else expected_images
        self.backend = open_backend(files, device, runs, engine, precision, masks=masks)
        info = self.backend.info
        if iou is not None and iou > (own := info.config.output.nms_iou):
            raise UsageError(
                f"{files.name} is an ONNX graph with an IoU of {own:g} built in, which can only "
                "be lowered. To raise it, use the weights that it came from."
            )
        self.tile = bool(info.tile and not info.only_size) if tile is None else tile
        self.workers = 1 if self.tile else self.backend.workers
        self._iou = 1.0 if iou in (None, info.config.output.nms_iou) else iou
        if across_classes is None:
            across_classes = info.has_exclusive_classes and score >= LEAST_SCORE_FOR_COUNTING
        self._iou_across = SAME_OBJECT_IOU if across_classes else 1.0
        self.classes = self.backend.info.classes
        self._wanted = np.full(len(self.classes), classes is None)
        for name in [classes] if isinstance(classes, str) else classes or []:
            self._wanted[self._class_id(name)] = True

    def _class_id(self, name: str) -> int:
        (class_id,) = match_classes([name], self.classes)
        if class_id < 0:
            near = difflib.get_close_matches(name, self.classes, n=1)
            hint = f"Did you mean '{near[0]}'?" if near else f"It has: {', '.join(self.classes)}."
            raise UsageError(f"The model has no class '{name}'. {hint}")
        return class_id

    def _checked(self, proposals: ArrayLike) -> Array:
        if self.tile or not self.backend.info.config.proposals:
            raise UsageError("Only R-CNN, SPP-net and Fast R-CNN take proposals, and not in tiles.")
        boxes = np.asarray(proposals, dtype=np.float32)
        if boxes.size and (boxes.shape[1:] != (4,) or not np.isfinite(boxes).all()):
            raise UsageError("Proposals are finite numbers shaped [R, 4].")
        return boxes

    def __call__(self, image: ImageSource, proposals: ArrayLike | None = None) -> Detections:
        """Detect in a path, a Pillow image, or an RGB or grey array shaped `[H, W, ...]`.

        For a model that takes them, ranked `[R, 4]` `proposals` replace selective search's.
        """
        return self.select(self.candidates(image, proposals))

    def candidates(self, image: ImageSource, proposals: ArrayLike | None = None) -> Detections:
        """All that the model reports, whatever the score or class."""
        if isinstance(image, str) and is_address(image):
            raise UsageError(f"{public_name(image)} is an address; give it to `stream`.")
        if proposals is not None:
            return self.backend.detect(image, self.max_megapixels, self._checked(proposals))
        if self.tile:
            return detect_tiled(self.backend, load_picture(image, None, self.max_megapixels).image)
        return self.backend.detect(image, self.max_megapixels)

    def select(self, found: Detections, score: float | None = None) -> Detections:
        """The candidates that this detector's settings keep, perhaps at another `score`."""
        # A full list whose tail falls below the threshold has lost nothing above it.
        found = replace(found, capped=found.capped and bool((found.scores >= self.score).all()))
        confident = found.scores >= (self.score if score is None else score)
        kept = found[confident & self._wanted[found.class_ids]]
        return suppress(kept, self._iou, self._iou_across)

    @overload
    def stream(
        self,
        source: VideoSource,
        *,
        track: bool = ...,
        stride: int = ...,
        live: bool | None = ...,
        reconnect: float | None = ...,
    ) -> Iterator[FrameDetections]: ...

    @overload
    def stream(
        self, source: Iterable[ImageSource], *, track: bool = ..., stride: int = ...
    ) -> Iterator[Detections]: ...

    def stream(
        self,
        source: VideoSource | Iterable[ImageSource],
        *,
        track: bool = False,
        stride: int = 1,
        live: bool | None = None,
        reconnect: float | None = None,
    ) -> Iterator[Detections]:
        """Detect in each image or frame, in order, overlapping the work on several.

        Args:
            source: Images, or a video: a file, a camera's number, an address, or `"-"`.
            track: Give each object an id. Images are then taken for a video's frames.
            stride: Use only every nth frame.
            live: Whether a stream drops the frames that come too fast. By default it is judged.
            reconnect: For how many seconds to try a live source that is lost.
        """
        if not (is_video_source(source) or track or stride != 1):
            return ordered_map(self, source, self.workers)  # type: ignore[arg-type]
        return self._stream_video(
            partial(open_frames, source, stride, live=live, reconnect=reconnect), track
        )

    def _stream_video(self, opened: "partial[Video]", track: bool) -> Iterator[FrameDetections]:
        with closing(opened()) as video:
            yield from self.in_video(video, track)
        if video.damage:
            raise FrcnnError(video.damage)

    def in_video(self, video: Video, track: bool) -> Generator[FrameDetections, None, None]:
        if video.facts.pixels > self.max_megapixels * 1e6:
            raise FrcnnError(
                f"{video.name}: its frames are above the limit that --max-megapixels raises"
            )
        tracker = Tracker(video.stride / float(video.facts.rate)) if track else None
        least = min(self.score, WEAKEST_SCORE) if track else self.score

        def detect(frame: Frame) -> FrameDetections:
            found = self.select(self.candidates(frame.image), least)
            return FrameDetections(
                **vars(found), frame=frame.number, time=round(frame.seconds, 4), image=frame.image
            )

        # Reading ahead would hold a live frame's result back.
        workers, lookahead = (1, 0) if video.is_live else (self.workers, LOOKAHEAD)
        with closing(ordered_map(detect, video.frames(), workers)) as results:
            yield from tracker.follow(results, self.score, lookahead) if tracker else results
