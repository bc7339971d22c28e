"""One file for a component and its certificate, readable without running anyone's code.

Format version 1 is a NumPy .npz archive. Its member `header` is JSON: `format`, `version`,
`objects` and `result`. Each object is {"type": class name, "fields": {...}}. A value is a JSON
scalar, a list, {"object": place in `objects`} or {"array": name of another member}.
"""

import json
import os
import tempfile
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.frobenius import FrobeniusProof
from spca_sdp.certificates.proofs import DiagonalProof, SpectralProof
from spca_sdp.certificates.split import SplitProof
from spca_sdp.methods.l1 import L1Component
from spca_sdp.results import Component, Subspace

FORMAT, VERSION = "spca-sdp", 1
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, EOFError)
_TYPES = {
    kind.__name__: kind
    for kind in (
        *(Component, L1Component, Subspace),
        *(Certificate, Leaf, DiagonalProof, SpectralProof, SplitProof, FrobeniusProof),
    )
}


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
    ...     load(f"{folder}/component.npz").certificate.verify(datasets.pitprops())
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

    Its bound is only a claim until ``result.certificate.verify(cov)`` returns True.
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


class Writer:
    """Lists each dataclass once, after those it refers to: leaves of a tree share proofs."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: dict[str, Any] = {}
        self._places: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return {"array": name}
        if not is_dataclass(value) or type(value) not in _TYPES.values():
            return str(value)
        if id(value) not in self._places:
            # A fingerprint vouches that the certificate was checked, which a file cannot.
            names = [field.name for field in fields(value) if field.name != "_fingerprint"]
            encoded = {name: self.encode(getattr(value, name)) for name in names}
            self._places[id(value)] = len(self.objects)
            self.objects.append({"type": type(value).__name__, "fields": encoded})
        return {"object": self._places[id(value)]}


def decode(header: dict[str, Any], archive: Any) -> Any:
    objects: list[Any] = []

    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(resolve(item) for item in value)
        if isinstance(value, dict):
            return archive[value["array"]] if "array" in value else objects[value["object"]]
        return value

    for entry in header["objects"]:
        values = {name: resolve(value) for name, value in entry["fields"].items()}
        values.pop("_fingerprint", None)
        objects.append(_TYPES[entry["type"]](**values))
    return resolve(header["result"])


def _consistent(result: Any) -> Any:
    """`verify` checks the certificate's claim, so the result must make that same claim."""
    if not isinstance(result, Component | Subspace):
        raise ValueError("it holds no component")
    claim, loadings = result.certificate, np.atleast_2d(result.loadings)
    stated = (result.upper_bound, result.k, *loadings.shape)
    if claim is not None and stated != (claim.bound, claim.k, claim.rank, claim.n_features):
        raise ValueError("its bound, k or shape differ from its certificate's")
    if len(result.support) > result.k or not np.linalg.norm(loadings, 2) <= 1 + 1e-6:
        raise ValueError("its loadings have more than k non-zeros, or a length above 1")
    if claim is None and result.upper_bound is not None:
        raise ValueError("it has a bound but no certificate")
    return result
