"""What the gallery's scripts share: their command line, and saving a figure."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def parse_options(
    description: str | None, *, sweeps: bool = False, workers: bool = False
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--size",
        choices=["tiny", "quick", "full"],
        default="quick",
        help="quick, the default, draws the gallery's figure; tiny is for the tests",
    )
    parser.add_argument("--output", type=Path, default=Path("output"), help="folder for figures")
    if sweeps or workers:
        parser.add_argument("--jobs", type=int, default=-1, help="workers; by default all cores")
    if sweeps:
        parser.add_argument("--checkpoint", type=Path, help="a file from which to resume")
    return parser.parse_args()


def sweep_options(options: argparse.Namespace) -> dict[str, Any]:
    return {"n_jobs": options.jobs, "checkpoint": options.checkpoint}


def save(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=90)
    print(f"Wrote {folder / name}.png")
