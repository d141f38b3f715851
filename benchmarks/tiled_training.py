"""`train --tile` beside plain training in the same minutes, on aerial photos of cars.

Whole clips are held out. The plain model is also scored with `--tile`.

Usage: python -m benchmarks.tiled_training AERIAL_CARS_DATASET [--minutes 2] [--fold 0] [--cpu-time]
"""

import argparse
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from frcnn_cli import evaluate, train

# The prefixes of the scored clips. MunichStreet02 and MOS74 to MOS93 are cut from the same frames.
FOLDS = (
    ("DJI-00760", "DJI_0762", "MunichStreet02", "MOS7", "MOS8", "MOS9"),
    ("DJI_0005", "harlem", "MOS1"),
)
VALIDATION = "DJI_0013"


def lay_out(source, folder, scored):
    for image in sorted(source.iterdir()):
        if image.suffix.lower() in (".jpg", ".png"):
            split = "valid" if image.name.startswith(VALIDATION) else "train"
            place = folder / ("test" if image.name.startswith(scored) else split)
            place.mkdir(parents=True, exist_ok=True)
            for file in (image, image.with_suffix(".txt")):
                shutil.copy(file, place)
    shutil.copy(next(source.glob("*.names")), folder)
    return folder


def run(dataset, out, minutes, cpu_time, **options):
    clock = SimpleNamespace(time=time.process_time, monotonic=time.process_time)
    with ExitStack() as patches:
        for module in ("workflows.train", "training.time_budget") if cpu_time else ():
            patches.enter_context(mock.patch(f"frcnn_cli.{module}.time", clock))
        return train(dataset, minutes=minutes, out=out, device="cpu", **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a clone of jekhor/aerial-cars-dataset")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--fold", type=int, choices=range(len(FOLDS)), default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpu-time", action="store_true", help="count minutes of CPU time")
    parser.add_argument("--keep", type=Path, help="a new folder for the set and the two runs")
    asked = parser.parse_args()
    import frcnn_cli.training.trainer  # noqa: F401  So that the first run does not pay for torch.

    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.keep or Path(scratch)
        dataset = lay_out(asked.source, folder / "set", FOLDS[asked.fold])
        plain, tiled = (
            run(
                dataset,
                folder / name,
                asked.minutes,
                asked.cpu_time,
                tile=tile,
                seed=asked.seed,
            )
            for name, tile in (("plain", False), ("tiled", True))
        )
        for name, model, tile in (
            ("plain", plain, False),
            ("plain, eval --tile", plain, True),
            ("train --tile", tiled, True),
        ):
            score = evaluate(
                model=model, dataset=dataset, split="test", metric="voc12", tile=tile,
                device="cpu",
            )  # fmt: skip
            classes = ", ".join(f"{label} {ap:.3f}" for label, ap in score.per_class.items())
            print(f"{name:20} {model.minutes} minutes, mAP {score.map:.3f}: {classes}", flush=True)


if __name__ == "__main__":
    main()
