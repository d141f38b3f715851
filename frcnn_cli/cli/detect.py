"""`frcnn detect`."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from frcnn_cli.cli import options
from frcnn_cli.cli.checkpoint_options import with_checkpoint_options
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions

for_video, for_saving = options.section("Video"), options.section("What to save")
for_finding = options.section("How objects are found")


class LabelFormat(StrEnum):
    COCO = "coco"
    VOC = "voc"
    YOLO = "yolo"
    CSV = "csv"
    LABELME = "labelme"
    LABEL_STUDIO = "label-studio"


@with_checkpoint_options
def detect(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help=(
                "Images, videos, folders or patterns. Or one stream: a camera's number, an "
                "address such as rtsp://HOST/PATH, or - for standard input."
            ),
        ),
    ],
    model: options.Model = None,
    score: Annotated[float, typer.Option(min=0, max=1, help="The lowest score to keep.")] = 0.5,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Keep only these, as in dog,cat.")
    ] = None,
    masks: Annotated[
        bool, typer.Option("--masks", help="Also find each object's outline.")
    ] = False,
    out: options.ResultFolder = None,
    as_json: options.Json = False,
    track: Annotated[bool, for_video("--track", help="Give each object a steady id.")] = False,
    line: Annotated[
        str | None,
        for_video(
            metavar="X1,Y1,X2,Y2",
            help="Track and count what crosses this line, in pixels or in fractions of the frame.",
        ),
    ] = None,
    stride: Annotated[int, for_video(min=1, help="Use only every Nth frame.")] = 1,
    live: Annotated[
        bool | None,
        for_video(
            help="Drop a stream's frames so as to keep up, or wait for each.",
            show_default="by the source",
        ),
    ] = None,
    reconnect: Annotated[
        float | None,
        for_video(
            min=0,
            metavar="SECONDS",
            help="How long to try a live source that is lost; inf is for ever.",
            show_default="30",
        ),
    ] = None,
    label_format: Annotated[
        LabelFormat | None, for_saving("--format", help="Also write a dataset.")
    ] = None,
    crops: Annotated[
        bool, for_saving("--crops", help="Save each object as a picture; with --masks, cut out.")
    ] = False,
    rank: Annotated[
        bool, for_saving("--rank", help="Rank the photos by how much labelling them would help.")
    ] = False,
    skip_done: Annotated[
        bool,
        for_saving("--skip-done", help="Pass over inputs whose result in --out would not change."),
    ] = False,
    no_images: Annotated[
        bool, for_saving("--no-images", help="Draw no pictures or videos.")
    ] = False,
    no_labels: Annotated[bool, for_saving("--no-labels", help="Draw no text on them.")] = False,
    line_width: Annotated[
        int | None,
        for_saving(help="Of the boxes, in pixels; 0 draws none.", show_default="by the picture"),
    ] = None,
    tile: Annotated[
        bool | None,
        for_finding(
            help="Find small objects in large images.", show_default="if the model trained on tiles"
        ),
    ] = None,
    size: Annotated[
        str | None,
        for_finding(
            metavar="SHORT[,LONG]",
            help="The sides that images are resized to.",
            show_default="the model's own",
        ),
    ] = None,
    iou: Annotated[
        float | None,
        for_finding(
            min=0,
            max=1,
            help="Boxes of one class that overlap more are one object.",
            show_default="the model's own",
        ),
    ] = None,
    across_classes: Annotated[
        bool | None,
        for_finding(
            help="Keep only the best class of an object that is found under several.",
            show_default="if its labels did, from --score 0.1",
        ),
    ] = None,
    device: options.Device = "auto",
    devices: options.Devices = 1,
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    max_megapixels: options.MaxMegapixels = None,
    svd: options.Svd = False,
    svd_ranks: options.SvdRanks = None,
    proposal_count: options.ProposalCount = None,
    *,
    checkpoint: CheckpointOptions,
) -> None:
    """Find, outline, track and count objects in images and video.

    \b
    Example: frcnn detect photos/ --classes dog,cat
             frcnn detect road.mp4 --line 0,0.5,1,0.5
    """
    from frcnn_cli.cli.detect_report import show_result, show_summary
    from frcnn_cli.data.media.images import lift_pillow_limit
    from frcnn_cli.workflows.detect import detect as run

    lift_pillow_limit()
    result = run(
        sources,
        model,
        score=score,
        classes=classes,
        out=out,
        masks=masks,
        track=track,
        line=line,
        stride=stride,
        live=live,
        reconnect=reconnect,
        format=label_format and label_format.value,
        crops=crops,
        rank=rank,
        skip_done=skip_done,
        images=not no_images,
        labels=not no_labels,
        line_width=line_width,
        tile=tile,
        iou=iou,
        across_classes=across_classes,
        max_megapixels=max_megapixels,
        device=device,
        devices=devices,
        engine=engine,
        precision=precision,
        svd=svd,
        svd_ranks=svd_ranks,
        proposal_count=proposal_count,
        show=partial(show_result, as_json=as_json),
        **checkpoint,
    )
    if result and not as_json:
        show_summary(result)
    if result and result.failed:
        raise typer.Exit(1)
