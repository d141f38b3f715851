"""`frcnn models`."""

import json

from frcnn_cli.cli.options import Json


def models(as_json: Json = False) -> None:
    """List the models that have a name.

    Example: frcnn models
    """
    from frcnn_cli.models.io.zoo import list_models

    listed = list_models()
    if as_json:
        for model in listed:
            print(json.dumps(model._asdict()))
        return
    from frcnn_cli.output.tables import print_table

    rows = [
        (m.name, m.licence, m.state, f"{m.classes} {m.dataset}", m.megabytes, f"{m.ap} {m.metric}")
        for m in listed
    ]
    print_table(("name", "licence", "state", "classes", "MB", "published AP"), rows, words=3)
