"""Warnings and progress bars."""

import inspect
import warnings
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

_PACKAGE_FOLDER = Path(__file__).parent


class ConvergenceWarning(UserWarning):
    """A solve stopped before it reached the gap asked for. Its bounds still hold."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first calling line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def progress_bar(description: str, **options: Any) -> Any:
    """A tqdm bar that appears only after two seconds, and only on a terminal or in a notebook."""
    return tqdm(desc=description, **{"delay": 2.0, "leave": False, "disable": None, **options})
