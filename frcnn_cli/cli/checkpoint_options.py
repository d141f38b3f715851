"""The group of options that describe a torchvision or Darknet file."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_OPTIONS = {
    "class_names": (str, "A,B|FILE", "Its classes, or a file with one a line."),
    "cfg": (str, "FILE", "Darknet's .cfg, if it is not NAME.cfg beside NAME.weights."),
    "size": (str, "N[,N]", "Its min_size, or min_size,max_size."),
    "anchor_sizes": (str, "N,N", "Each level's in turn, or those that all levels share."),
    "anchor_ratios": (str, "N,N", "Its aspect_ratios, as in 0.5,1,2."),
    "mean": (str, "R,G,B", "Its image_mean, as in 0.485,0.456,0.406."),
    "std": (str, "R,G,B", "Its image_std, as in 0.229,0.224,0.225."),
    "norm_eps": (float, "X", "Its backbone's norm epsilon."),
    "nms_iou": (float, "X", "Its box_nms_thresh."),
    "rpn_nms_iou": (float, "X", "Its rpn_nms_thresh."),
    "max_detections": (int, "N", "Its box_detections_per_img."),
}
_PANEL = "What a torchvision or Darknet file cannot tell"


def with_checkpoint_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the group to a command, which gets their values as its `checkpoint` argument.

    A command that declares one of them itself, for its own help text, gets it both ways.
    """
    own = dict(inspect.signature(command).parameters)
    del own["checkpoint"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, typer.Option(help=text, metavar=metavar, rich_help_panel=_PANEL)
            ],
        )
        for name, (kind, metavar, text) in _OPTIONS.items()
        if name not in own
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        checkpoint = {name: values[name] for name in _OPTIONS}
        command(**{name: values[name] for name in own}, checkpoint=checkpoint)

    parameters = [*own.values(), *added]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
