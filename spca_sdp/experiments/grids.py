"""Laying out the draws of a sweep: their settings, their k and their seeds."""

import hashlib
import inspect
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from spca_sdp._checks import check_count, check_k, check_number
from spca_sdp.datasets import spiked
from spca_sdp.experiments.fingerprints import digest

Grid: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Model: TypeAlias = Callable[..., Any]
Setting: TypeAlias = dict[str, Any]

_REQUIRED = ("n", "d", "s", "spike")
_DEFAULTS = {"k": None, "noise": "gaussian", "loadings": "equal"}
_EXTRAS = {"df": 5.0, "variance_ratio": 1.0}  # columns only in a sweep that names them


@dataclass(frozen=True, eq=False)
class Draw:
    """One call of the model. `setting` holds its arguments, and k."""

    setting: Setting
    repeat: int
    seed: int

    @property
    def columns(self) -> dict[str, Any]:
        return self.setting | {"repeat": self.repeat, "seed": self.seed}

    @cached_property
    def key(self) -> str:
        """Tells this draw from the others of its model, in any process."""
        return json.dumps({name: _plain(name, value) for name, value in self.columns.items()})


def lay_out(grid: Grid, model: Model, repeats: int, root: int) -> list[Draw]:
    """The draws of a grid. Each depends on its own settings, and not on what else is there."""
    settings = list(_combinations(grid))
    if not settings:
        raise ValueError("grid is empty: it has no setting, or an empty list of values.")
    extras = {name: value for name, value in _EXTRAS.items() if any(name in s for s in settings)}
    draws: dict[str, Draw] = {}
    for given in settings:
        setting, drawn = _spiked(extras | given) if model is spiked else _free(given, model)
        for repeat in range(repeats):
            hashed = hashlib.sha256(repr([root, *drawn, repeat]).encode()).digest()
            # 48 bits survive a float64 column, and a spreadsheet's 15 digits.
            draw = Draw(setting, repeat, int.from_bytes(hashed[:6]))
            draws.setdefault(draw.key, draw)
    return list(draws.values())


def model_arguments(setting: Setting) -> Setting:
    return {name: value for name, value in setting.items() if name != "k"}


def _combinations(grid: Grid) -> Iterator[Setting]:
    for part in [grid] if isinstance(grid, Mapping) else grid:
        if not isinstance(part, Mapping):
            raise TypeError(f"grid must be a dict or a list of dicts, but it holds {part!r}.")
        axes = [
            [v] if isinstance(v, str | bytes | Mapping) or not np.iterable(v) else v
            for v in part.values()
        ]
        for values in itertools.product(*axes):
            yield dict(zip(part, values, strict=True))


def _spiked(given: Setting) -> tuple[Setting, list[Any]]:
    """The checked setting of the spiked model, and the values on which its seeds depend."""
    unknown = [name for name in given if name not in (*_REQUIRED, *_DEFAULTS, *_EXTRAS)]
    missing = [name for name in _REQUIRED if name not in given]
    if unknown or missing:
        fault = f"has the unknown keys {unknown}" if unknown else f"lacks {missing}"
        raise ValueError(
            f"grid {fault}. It needs n, d, s and spike, and may have k, noise, loadings, df and "
            "variance_ratio. For other keys, pass your own model."
        )
    given = _DEFAULTS | given
    d, s = check_count("d", given["d"]), check_count("s", given["s"])
    spikes = tuple(check_number("spike", value) for value in np.atleast_1d(given["spike"]).tolist())
    if not 0 < s * len(spikes) <= d:
        several = "" if len(spikes) == 1 else f"{len(spikes)} spikes of "
        raise ValueError(f"The grid has a setting with {several}s={s} above d={d}.")
    laws = {name: str(given[name]) for name in ("noise", "loadings")}
    extras = {name: check_number(name, given[name]) for name in _EXTRAS if name in given}
    options: Setting = laws | extras
    spiked(2, 1, 1, 0.0, rng=0, **options)  # refuses what it does not know
    shape = {"n": check_count("n", given["n"], minimum=2), "d": d, "s": s}
    sizes = shape | {"spike": spikes if np.ndim(given["spike"]) else spikes[0]}
    k = s if given["k"] is None else check_k(given["k"], d)
    changed = [(name, value) for name, value in extras.items() if value != _EXTRAS[name]]
    return sizes | {"k": k} | options, [*sizes.values(), *laws.values(), *changed]


def _free(given: Setting, model: Model) -> tuple[Setting, list[Any]]:
    """The same for a user's model, whose keys are its own."""
    if (k := given.get("k")) is None and (k := given.get("s")) is None:
        raise ValueError("grid needs k, the number of non-zeros allowed, or s to stand for it.")
    arguments = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in model_arguments(given).items()
    }
    try:
        inspect.signature(model).bind(rng=0, **arguments)
    except TypeError as error:
        call = ", ".join(f"{name}=..." for name in ["rng", *arguments])
        raise TypeError(f"The model cannot be called as model({call}): {error}.") from None
    except ValueError:  # compiled functions have no signature
        pass
    plain = {name: _plain(name, value) for name, value in arguments.items()}
    # Neither the order of the keys, nor 4.0 in place of 4, makes another draw.
    drawn = json.loads(json.dumps(plain, sort_keys=True), parse_int=float)
    return arguments | {"k": check_count("k", k)}, [drawn]


def _plain(name: str, value: Any) -> Any:
    """A setting as JSON can hold it: a function, an array or another object by its digest."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        return [_plain(name, item) for item in value]
    try:
        return {"digest": digest(value)}
    except Exception as error:  # a user's object may raise anything when it is inspected
        raise TypeError(
            f"The grid's {name!r} holds a value that cannot be told from another ({error}). "
            "Put a name in the grid, and let the model look the value up."
        ) from error
