"""Checks of scalar arguments, and of requests too large for memory."""

import math
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version: its folder, the files of the limit and of the usage, and a prefix in the stats.
_CGROUP_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CGROUP_V2 = ("", "memory.max", "memory.current", "")


def check_number(name: str, value: Any, *, minimum: float = 0.0, strict: bool = False) -> float:
    """Return `value` as a finite float that is at least (or, if strict, above) `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    if not math.isfinite(number) or number < minimum or (strict and number == minimum):
        relation = "above" if strict else "at least"
        raise ValueError(f"{name} must be finite and {relation} {minimum:g}, got {name}={value}.")
    return number


def check_count(name: str, value: Any, *, minimum: int = 1) -> int:
    """Return `value` as an int that is at least `minimum`."""
    number = check_number(name, value, minimum=minimum)
    if not number.is_integer():
        raise ValueError(f"{name} must be a whole number, got {name}={value}.")
    return int(number)


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool. Text is refused, since "False" would count as true."""
    if not isinstance(value, Real | np.bool_ | None):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_real_k(k: Any, n_features: int) -> float:
    """Return a sparsity level between 1 and `n_features`, not necessarily whole."""
    number = check_number("k", k, minimum=-math.inf)
    if not 1 <= number <= n_features:
        raise ValueError(f"k must be between 1 and n_features={n_features}, got k={k}.")
    return number


def check_k(k: Any, n_features: int) -> int:
    """Return a number of non-zero loadings between 1 and `n_features`."""
    check_real_k(k, n_features)
    return check_count("k", k)


def require_memory(n_bytes: float, request: str, instead: str) -> None:
    """Refuse a request that would take more than half of the memory still free."""
    if n_bytes < 2**26:
        return
    free = min([psutil.virtual_memory().available, *_free_in_cgroups()])
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    if n_bytes > free / 2:
        raise MemoryError(
            f"{request} needs about {n_bytes / 2**30:,.1f} GiB, more than half of the "
            f"{free / 2**30:,.1f} GiB of memory that is free. {instead}"
        )


def _free_in_cgroups() -> Iterator[int]:
    """What is left under each limit on this process's cgroups, as Docker and SLURM set."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, prefix = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(path.lstrip("/"))
        # A parent's limit binds too, and a container sees its own group as the root.
        for folder in (_CGROUP_ROOT / mount / group for group in (own, *own.parents)):
            try:
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # no such group here, or its limit is "max"
                continue
            cache = sum(
                int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive")
            )
            yield max(free + cache, 0)
