"""One file for a component and its certificate, readable without running anyone's code.

The file is a NumPy .npz archive. Its member `header` is JSON: `format`, `version`,
`objects` and `result`. Each object is {"type": record name, "fields": {...}}. A value is a JSON
scalar, a list, {"object": place in `objects`} or {"array": name of another member}. `records.py`
lists the fields. Version 1 lacks `stop_reason`.
"""

import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from spca_sdp._budget import StopReason
from spca_sdp.methods.l1 import L1Component
from spca_sdp.results import Component, Subspace
from spca_sdp.storage.records import Writer, decode

FORMAT, VERSION = "spca-sdp", 2
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, EOFError, RecursionError)


def save(component: Component | Subspace, path: str | os.PathLike[str]) -> None:
    """Write a component or subspace, with its certificate, to one versioned file without pickle.

    The data is not included: a reader needs it to `verify`. Feature names other than text,
    numbers and tuples of them are stored as text. An existing file is replaced only once the new
    one is complete.

    Examples
    --------
    >>> import tempfile
    >>> from spca_sdp import datasets, sdp_pca
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(sdp_pca(datasets.pitprops(), k=5), f"{folder}/component.npz")
    ...     load(f"{folder}/component.npz").verify(datasets.pitprops())
    True
    """
    if type(component) not in (Component, L1Component, Subspace):
        raise TypeError(f"save takes a Component or a Subspace, got {type(component).__name__}.")
    writer = Writer()
    result = writer.encode(component)
    header = {"format": FORMAT, "version": VERSION, "result": result, "objects": writer.objects}
    text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {target}: there is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft.npz")
        np.savez_compressed(draft, header=text, **writer.arrays)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file written by `save`, in this or any earlier release.

    Its bound is only a claim until ``result.verify(cov)`` returns True.
    """
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != FORMAT:
                    raise ValueError("it has another format")
                if header["version"] <= VERSION:
                    return _consistent(decode(header, archive))
        except (*_MALFORMED, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} was not written by save, or is damaged: {error}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this release reads up to "
        f"{VERSION}. Upgrade spca_sdp."
    )


def _consistent(result: Any) -> Any:
    """Refuse a result that contradicts itself, which can be told without the data."""
    if not isinstance(result, Component | Subspace):
        raise ValueError("it holds no component")
    claim, loadings = result.certificate, np.atleast_2d(result.loadings)
    StopReason(result._short_of)
    if claim and not (result.upper_bound == claim.bound and claim._problem.covers(result._problem)):
        raise ValueError("its bound, k or shape differ from its certificate's")
    if len(result.support) > result.k or not np.linalg.norm(loadings, 2) <= 1 + 1e-6:
        raise ValueError("its loadings have more than k non-zeros, or a length above 1")
    if claim is None and result.upper_bound is not None:
        raise ValueError("it has a bound but no certificate")
    return result
