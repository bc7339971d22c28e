"""Results as plain records. The names here are the format, whatever the classes call them."""

from typing import Any

import numpy as np

from spca_sdp.certificates import Certificate, Leaf
from spca_sdp.certificates.checker import OrthogonalProof
from spca_sdp.certificates.frobenius import FrobeniusProof
from spca_sdp.certificates.leaves import Leaves
from spca_sdp.certificates.proofs import DiagonalProof, SpectralProof
from spca_sdp.certificates.spans import KyFanProof, SampleProof, TraceProof
from spca_sdp.certificates.split import SplitProof
from spca_sdp.covariance.recipe import Recipe
from spca_sdp.covariance.source import Source
from spca_sdp.methods.l1 import L1Component
from spca_sdp.results import Component, Subspace

_RESULT = "source loadings k upper_bound converged stop_reason certificate feature_names"
_COMPONENT = f"{_RESULT} variance polished"
_SPLIT = "level rho active weights block lift cross_rows cross scaled scaling signed ignored"
RECORDS: dict[str, tuple[type, str]] = {
    "Component": (Component, _COMPONENT),
    "L1Component": (L1Component, f"{_COMPONENT} objective objective_bound penalty radius"),
    "Subspace": (Subspace, f"{_RESULT} variances"),
    "Source": (Source, "recipe n_samples digest probe"),
    "Recipe": (Recipe, "center scale ddof divisor missing weights covariates"),
    "Certificate": (Certificate, "bound k n_features leaves unit relaxed penalty rank ks"),
    "Tree": (Leaves, "nodes proofs"),
    "Leaf": (Leaf, "proof path"),
    "DiagonalProof": (DiagonalProof, ""),
    "SpectralProof": (SpectralProof, "level features"),
    "SplitProof": (SplitProof, _SPLIT),
    "FrobeniusProof": (FrobeniusProof, "shift rho"),
    "KyFanProof": (KyFanProof, ""),
    "TraceProof": (TraceProof, "shift"),
    "SampleProof": (SampleProof, "pivots basis tilt active gains offsets"),
    "OrthogonalProof": (OrthogonalProof, "active lift trees"),
}
_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}
_ATTRIBUTES = {"stop_reason": "_short_of", "source": "_source"}  # where a class has another name


class Writer:
    """Lists each record once, after those it refers to: leaves of a tree share proofs."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: dict[str, Any] = {}
        self._places: dict[int, int] = {}

    def encode(self, value: Any, *, label: bool = False) -> Any:
        """A `label`, the name of a feature, becomes text if it is of no other kind listed here."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, tuple | list):
            return [self.encode(item, label=label) for item in value]
        if label or isinstance(value, str):
            return str(value)
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return {"array": name}
        if type(value) not in _NAMES:
            raise TypeError(f"The result holds a {type(value).__name__}, which cannot be saved.")
        if id(value) not in self._places:
            fields = {
                key: self.encode(getattr(value, _ATTRIBUTES.get(key, key)), label="names" in key)
                for key in RECORDS[_NAMES[type(value)]][1].split()
            }
            self._places[id(value)] = len(self.objects)
            self.objects.append({"type": _NAMES[type(value)], "fields": fields})
        return {"object": self._places[id(value)]}


def decode(header: dict[str, Any], archive: Any) -> Any:
    """Fields that a record does not list are left out, and those it lacks take their defaults."""
    objects: list[Any] = []

    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(resolve(item) for item in value)
        if isinstance(value, dict):
            return archive[value["array"]] if "array" in value else objects[value["object"]]
        return value

    for entry in header["objects"]:
        (kind, keys), stored = RECORDS[entry["type"]], entry["fields"]
        listed = [key for key in keys.split() if key in stored]
        objects.append(kind(**{_ATTRIBUTES.get(key, key): resolve(stored[key]) for key in listed}))
    return resolve(header["result"])
