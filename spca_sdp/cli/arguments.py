"""The flags of `spca-sdp`."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from spca_sdp.cli.output import tell
from spca_sdp.methods.registry import METHODS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell("error", f"{message.rstrip('.')}. See {self.prog} --help.")
        raise SystemExit(2)


@dataclass(frozen=True)
class _Lines:
    spans: tuple[range, ...]

    def __contains__(self, line: object) -> bool:
        return any(line in span for span in self.spans)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="spca-sdp", description="Sparse PCA, with a proved bound on the best.")
    parser.add_argument("--version", action="version", version=f"spca-sdp {version('spca-sdp')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{fit,compare,verify}")

    about = "print sparse components: their loadings, variance and gap"
    fit = commands.add_parser("fit", help=about, description=about, allow_abbrev=False)
    add = fit.add_argument
    add("file", type=Path, metavar="FILE", help=_FILE_HELP)
    add("-k", "--k", type=_sparsity, help="most non-zero loadings: 5, 5,3,3 or auto (default: 10)")
    add("-n", "--components", type=_count, metavar="N", help="how many (default: one for each k)")
    add("--method", choices=list(METHODS), default="sdp", metavar="NAME", help=_METHODS_HELP)
    add("--time-limit", type=float, metavar="SECONDS", help="stop solving; the bounds still hold")
    add = fit.add_argument_group(
        "constraints (a FEATURE is a name, or a number from 1)"
    ).add_argument
    features: dict[str, Any] = {"action": "append", "default": [], "metavar": "FEATURE,..."}
    add("--nonnegative", action="store_true", help="allow no negative loading")
    add("--include", **features, help="these take one of the k places each; may be repeated")
    add("--exclude", **features, help="these get no loading; may be repeated")
    add("--feature-groups", metavar="GROUPS", help=_GROUPS_HELP)
    add = fit.add_argument_group("results (a TABLE is .csv, .tsv or .xlsx)").add_argument
    add("-o", "--output", type=Path, metavar="TABLE", help="write the loadings of every feature")
    add("--scores", type=Path, metavar="TABLE", help="write the scores of every sample")
    add("--correlations", type=Path, metavar="TABLE", help="of each feature with each score")
    add("--figure", type=Path, metavar="IMAGE", help="draw the loadings, as .png, .pdf or .svg")
    add("--scree", type=Path, metavar="IMAGE", help="draw the variances, beside dense PCA's")
    add("--biplot", type=Path, metavar="IMAGE", help="draw samples and features on PC1 and PC2")
    add("--color-by", metavar="COLUMN", help="the groups of samples in the biplot")
    add("--save", type=Path, metavar="RESULT", help="write the result and its proofs, for verify")
    _add_description(fit)

    about = "run several methods on the same data"
    compare = commands.add_parser("compare", help=about, description=about, allow_abbrev=False)
    add = compare.add_argument
    add("file", type=Path, metavar="FILE", nargs="?", help="as for fit (default: a spiked sample)")
    add("-k", "--k", type=_count, help="most non-zero loadings (default: 10)")
    add("--methods", type=_methods, metavar="NAME,...", help=_COMPARED_HELP)
    add("--polish", action="store_true", help="give every method the same local search")
    add("--figure", type=Path, metavar="IMAGE", help="draw the comparison, as .png, .pdf or .svg")
    _add_description(compare)

    about = "check a saved result against the data, and say what it proves"
    verify = commands.add_parser("verify", help=about, description=about, allow_abbrev=False)
    verify.add_argument("result", type=Path, metavar="RESULT", help="from fit --save, or save()")
    verify.add_argument("file", type=Path, metavar="FILE", help="as for fit, with the same flags")
    _add_description(verify)

    arguments = parser.parse_args(argv)
    if arguments.samples is not None and not arguments.covariance:
        parser.error("--samples goes with --covariance")
    given = {f"--{name.replace('_', '-')}": value for name, value in vars(arguments).items()}
    given["--missing"] = arguments.missing != "raise"
    for flag in filter(given.get, _NEED_SAMPLES):
        if arguments.covariance:
            parser.error(f"{flag} needs the samples, which a covariance matrix does not have")
    for flag in filter(given.get, ("--covariance", "--scale", *_NEED_SAMPLES)):
        if arguments.file is None:
            compare.error(f"{flag} and the other flags that describe data need a FILE")
    if given.get("--color-by") and not given["--biplot"]:
        parser.error("--color-by goes with --biplot")
    others = filter(given.get, ("--no-center", "--weights", "--covariate", "--batch"))
    if arguments.missing == "pairwise" and (flag := next(others, "")):
        parser.error(f"--missing pairwise cannot go with {flag}. Use --missing mean")
    return arguments


_METHODS_HELP = f"{', '.join(METHODS)} (default: sdp)"
_COMPARED_HELP = f"default: {', '.join(name for name in METHODS if METHODS[name].by_default)}"
_GROUPS_HELP = "k then counts groups: a,a,b,... or a file with a feature and its group on each line"
_FILE_HELP = "delimited text, .xlsx, .parquet, .npy, .npz, .mtx, .h5ad or a 10x folder"
_NEED_SAMPLES = (
    *("--no-center", "--missing", "--missing-code", "--weights", "--covariate", "--batch"),
    *("--scores", "--biplot"),
)


def _add_description(parser: argparse.ArgumentParser) -> None:
    """The flags that `read_covariance` turns into a `Covariance`."""
    group = parser.add_argument_group("what the file holds (COLUMN is a name, or a number from 1)")
    add: Any = group.add_mutually_exclusive_group().add_argument
    add("--covariance", action="store_true", help="a covariance or correlation matrix")
    add("--features-in-rows", action="store_true", help="one row for each feature")
    add = group.add_argument
    add("--samples", type=_count, metavar="N", help="how many samples the matrix came from")
    add("--row-names", metavar="COLUMN", help="the column that names the rows")
    many = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--drop", **many, help="leave a column out; may be repeated")
    add("--keep", **many, help="use a column that looks like a label; may be repeated")
    add("--sheet", metavar="NAME", help="of an .xlsx file (default: the one with most numbers)")

    add = parser.add_argument_group("how the covariance is computed").add_argument
    add("--scale", action="store_true", help="give each feature unit variance")
    add("--no-center", action="store_true", help="do not subtract each feature's mean")
    add("--missing", choices=["raise", "mean", "pairwise"], default="raise", help="what gaps get")
    add("--missing-code", **many | {"metavar": "VALUE"}, help="such as -999; may be repeated")
    add("--weights", metavar="COLUMN", help="how many times each sample counts")
    add("--covariate", **many, help="regress out numbers or text labels; may be repeated")
    add("--batch", **many, help="regress out labels, even if they are numbers; may be repeated")

    add = parser.add_argument_group(
        "how it is written (needed only if a message asks)"
    ).add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--skip-lines", type=_lines, default=(), metavar="LINES", help="such as 2 or 1-3,40")
    add("--sep", type=_separator, metavar="CHARACTER", help="one character, 'tab' or 'space'")
    add("--decimal", choices=".,", metavar="MARK", help="'.' or ','")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def _sparsity(text: str) -> str | int | list[int]:
    if text == "auto":
        return text
    return [_count(part) for part in text.split(",")] if "," in text else _count(text)


def _methods(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in METHODS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(METHODS)}")
    return names


def _lines(text: str) -> _Lines:
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", text):
        raise argparse.ArgumentTypeError(f"expected line numbers such as 1-3,40, got {text!r}")
    ends = [part.split("-") for part in text.split(",")]
    return _Lines(tuple(range(int(pair[0]), int(pair[-1]) + 1) for pair in ends))


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one character, 'tab' or 'space', got {text!r}")
    return character
