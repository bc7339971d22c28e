"""Running one method among several, so that its trouble is recorded and stays its own."""

import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from cvxpy import SolverError

from spca_sdp._reporting import ConvergenceWarning, collected
from spca_sdp.covariance import Covariance
from spca_sdp.methods.registry import METHODS, Method, resolve, run_method
from spca_sdp.results import Component
from spca_sdp.rounding import local_search

Methods: TypeAlias = Method | Iterable[Method] | Mapping[str, Method] | None


@dataclass(frozen=True)
class Attempt:
    """What came of one call. `component` is None if the method failed."""

    component: Component | None
    seconds: float
    status: str
    converged: bool


def labelled_methods(methods: Methods) -> dict[str, Callable[..., Any]]:
    """Each method's function under its label. A wrong name is refused before anything runs."""
    if methods is None:
        methods = [name for name, entry in METHODS.items() if entry.by_default]
    elif isinstance(methods, str) or callable(methods):
        methods = [methods]
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        pairs = [(_label(method), method) for method in methods]
    if not pairs:
        raise ValueError(f"methods is empty. Choose from: {', '.join(METHODS)}.")
    functions = {}
    for label, method in pairs:
        if label in functions:
            raise ValueError(
                f"Two methods are called {label!r}. Pass a mapping from label to method."
            )
        functions[label] = resolve(method).function
    return functions


def _label(method: Method) -> str:
    if isinstance(method, str):
        return method
    return getattr(getattr(method, "func", method), "__name__", type(method).__name__)


def attempt(method: Method, cov: Covariance, k: int, *, polish: bool, **options: Any) -> Attempt:
    """Run a method, and turn its exception or warnings into a status. Ctrl-C passes through."""
    start = time.perf_counter()
    with collected() as caught:
        try:
            # The SDP's own polish tries several starts, which would be unfair on the others.
            component = run_method(method, cov, k, polish=False, **options)
            if polish:
                component = local_search.polish(cov, component)
        except (Exception, SystemExit) as error:
            if _scs_was_interrupted(error):
                raise KeyboardInterrupt from error
            status = f"failed: {type(error).__name__}: {error}"
            return Attempt(None, time.perf_counter() - start, status, converged=False)
    seconds = time.perf_counter() - start
    stopped = any(issubclass(kind, ConvergenceWarning) for _, kind in caught)
    converged = bool(component.converged) and not stopped
    verdict = "not converged" if not converged else "warning" if caught else "ok"
    messages = " ".join(dict.fromkeys(message for message, _ in caught))
    return Attempt(component, seconds, f"{verdict}: {messages}" if caught else verdict, converged)


def _scs_was_interrupted(error: BaseException) -> bool:
    """In a user's own CVXPY model, SCS takes Ctrl-C and CVXPY reports an ordinary failure.

    The only trace of the cause is SCS's raw answer, in CVXPY's frames.
    """
    return isinstance(error, SolverError) and any(
        isinstance(value, dict)
        and isinstance(value.get("info"), dict)
        and value["info"].get("status") == "interrupted"
        for frame, _ in traceback.walk_tb(error.__traceback__)
        for value in frame.f_locals.values()
    )
