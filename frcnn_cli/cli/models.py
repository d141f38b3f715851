"""`frcnn models`."""

import json
from typing import Annotated

import typer

from frcnn_cli.cli.options import Json


def models(
    presets: Annotated[
        bool, typer.Option("--presets", help="List the presets alone; --json then gives those.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the named models, and the presets to train.

    Example: frcnn models
    """
    from frcnn_cli.models.config.preset_advice import ADVICE
    from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
    from frcnn_cli.models.io.zoo import list_models

    listed, designs = list_models(), PRESETS | PAPER_PRESETS
    if as_json:
        described = [
            {"name": name, "arch": designs[name].arch, "paper": name in PAPER_PRESETS, "use": use}
            for name, use in ADVICE.items()
        ]
        for record in described if presets else [model._asdict() for model in listed]:
            print(json.dumps(record))
        return
    from frcnn_cli.output.tables import print_table

    if not presets:
        rows = [
            (m.name, m.arch, m.licence, m.state, f"{m.classes} {m.dataset}", m.megabytes, m.ap)
            for m in listed
        ]
        print_table(("--model", "method", "licence", "state", "classes", "MB", "AP"), rows, words=5)
        print("AP is of boxes: VOC 2007's at an IoU of 0.5, or COCO's stricter one.\n")
    ours = [row for row in ADVICE.items() if row[0] in PRESETS]
    print_table(("train --preset", "when to take it"), ours, words=2)
    print()
    papers = [row for row in ADVICE.items() if row[0] in PAPER_PRESETS]
    print_table(
        ("train --preset", "to repeat a paper, with its schedule, on GPUs"), papers, words=2
    )
