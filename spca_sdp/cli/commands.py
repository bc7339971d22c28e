"""`spca-sdp fit` and `spca-sdp compare`."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spca_sdp import datasets
from spca_sdp.analysis.components import sparse_components
from spca_sdp.analysis.path import default_k
from spca_sdp.analysis.repeats import Repeats
from spca_sdp.analysis.selection import choose_k
from spca_sdp.cli.figures import draw_comparison, draw_loadings
from spca_sdp.cli.format import Format
from spca_sdp.cli.output import comparison_text, components_text, counted, tell, write_loadings
from spca_sdp.cli.reading import read_file
from spca_sdp.covariance import Covariance
from spca_sdp.experiments.comparison import compare
from spca_sdp.methods.registry import METHODS

_IMAGE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")


def run_fit(arguments: Namespace) -> None:
    _check_targets(arguments.file, arguments.figure, arguments.output)
    options: dict[str, Any] = {"method": arguments.method}
    if arguments.time_limit is not None:
        if not METHODS[arguments.method].takes("time_limit"):
            raise ValueError(f"--method {arguments.method} takes no --time-limit.")
        options["time_limit"] = arguments.time_limit
    if arguments.k == "auto" and arguments.covariance:
        raise ValueError("-k auto needs the samples, which a covariance matrix does not have.")

    cov = _read(arguments)
    k = arguments.k or default_k(cov.n_features)
    count = arguments.components or (len(k) if isinstance(k, list) else 1)
    with Repeats(2 if k == "auto" else 1, "stages", options) as shares:
        if k == "auto":
            folds = min(5, len(cov.data))
            k = choose_k(
                cov.data, n_components=count, cv=folds, scale=arguments.scale, **next(shares)
            ).k
            print(f"Cross-validation chose k={k}.")
        result = sparse_components(cov, count, k, **next(shares))

    # The files come first, so that they are written even if the output is cut off.
    if arguments.output:
        write_loadings(result, arguments.output)
    if arguments.figure:
        draw_loadings(result, arguments.figure)
    print(components_text(result))


def run_compare(arguments: Namespace) -> None:
    _check_targets(arguments.file, arguments.figure)
    if arguments.file is None:
        sample = datasets.spiked(n=200, d=200, s=10, spike=3.0, rng=0)
        cov, truth = sample.sample_covariance, sample.truth
        print("Drew 200 samples and 200 features, with a spike of 3 planted on 10 of them.")
    else:
        cov, truth = _read(arguments), None
    k = arguments.k or default_k(cov.n_features)
    table = compare(cov, k, methods=arguments.methods, truth=truth, polish=arguments.polish)
    if table["component"].isna().all():
        raise ValueError(f"no method could run. {table.index[0]} {table['status'].iloc[0]}")
    if arguments.figure:
        draw_comparison(table, truth, arguments.figure)
    print(f"k={k}, with local search for {'every' if arguments.polish else 'no'} method.")
    print(comparison_text(table))


def _read(arguments: Namespace) -> Covariance:
    form = Format(**{field.name: getattr(arguments, field.name) for field in fields(Format)})
    notes: list[str] = []
    try:
        table = read_file(arguments.file, form, notes)
        if form.covariance:
            matrix = _correlations(table) if arguments.scale else table
            cov = Covariance.from_matrix(matrix, n_samples=arguments.samples)
        else:
            cov = Covariance.from_data(table, scale=arguments.scale)
    except ValueError as error:
        raise ValueError(f"{arguments.file}: {error}") from None
    for note in notes:
        tell("note", note)
    features = counted(cov.n_features, "feature")
    if form.covariance:
        samples = arguments.samples or "an unknown number of"
        print(f"Read the covariance of {features}, from {samples} samples.", flush=True)
    else:
        print(f"Read {len(table)} samples and {features}.", flush=True)
    return cov


def _correlations(matrix: pd.DataFrame) -> pd.DataFrame:
    variances = np.diagonal(matrix)
    if variances.min() < 0:
        name = matrix.columns[variances.argmin()]
        raise ValueError(f"the variance of {name!r} is negative, so --scale cannot apply.")
    factors = np.divide(1, np.sqrt(variances), out=np.zeros(len(matrix)), where=variances > 0)
    return matrix * factors * factors[:, None]


def _check_targets(source: Path | None, figure: Path | None, output: Path | None = None) -> None:
    """Refuse, before any solving, a path that cannot be written or that holds the input."""
    if figure and figure.suffix.lower() not in _IMAGE_SUFFIXES:
        raise ValueError(f"--figure must end in one of {', '.join(_IMAGE_SUFFIXES)}.")
    if figure and output and figure.resolve() == output.resolve():
        raise ValueError("--figure and --output name the same file.")
    for path in filter(None, (figure, output)):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}.")
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder.")
        if source and path.exists() and path.samefile(source):
            raise ValueError(f"writing {path} would overwrite the input. Choose another name.")
