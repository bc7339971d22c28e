"""What the command prints."""

import sys
from decimal import ROUND_CEILING, Context

import numpy as np
import pandas as pd

from spca_sdp.analysis.decomposition import Decomposition

_MOST_LOADINGS = 100


def tell(kind: str, message: str) -> None:
    """One line on standard error."""
    print(f"spca-sdp: {kind}: {printable(' '.join(message.split()))}", file=sys.stderr)


def printable(text: str) -> str:
    """The text with no character that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}" + "s" * (count != 1)


def components_text(result: Decomposition) -> str:
    lines = []
    for component, row in zip(result, result.summary().itertuples(), strict=True):
        verb = "variance" if row.Index == "PC1" else "adds variance"
        lines += ["", f"{row.Index}: {verb} {row.variance:.6g}, {row.ratio:.1%} of the total"]
        if len(component.support) == 0:
            continue
        if component.upper_bound is None:
            lines.append("This method proves no bound.")
        else:
            constraints, kind = component.constraints, f"{row.k}-sparse vector"
            if constraints.groups:
                kind = f"vector on {counted(row.k, 'group')}"
            if constraints:
                kind += f" that keeps the constraints ({constraints})"
            claim = f"No {kind} explains more than {_rounded_up(row.upper_bound)}"
            problem = row.bound_for.removeprefix("S").removesuffix(f" ({constraints})")
            stopped = "" if row.converged else " (stopped early)"
            lines.append(f"{claim}{problem}: gap {row.gap:.2%}{stopped}")
        loadings = component.to_series().iloc[component.support]
        order = np.argsort(-loadings.abs().round(9).to_numpy(), kind="stable")
        shown = loadings.iloc[order[:_MOST_LOADINGS]]
        lines += [f"  {value:7.4f}  {printable(name)}" for name, value in shown.items()]
        if len(shown) < len(loadings):
            lines.append(f"  and {len(loadings) - len(shown)} smaller; --output writes them all")
    if len(result) > 1:
        lines += ["", f"Together: {result.ratios.sum():.1%} of the total variance"]
    return "\n".join(lines)


def comparison_text(table: pd.DataFrame) -> str:
    formats = {
        "variance": "{:.6g}",
        "gap": "{:.2%}",
        "error": "{:.3f}",
        "support_recall": "{:.0%}",
        "seconds": "{:.3f}",
    }
    shown = table.drop(columns=["component", "polished", "status"]).rename_axis(None)
    formatters = {name: form.format for name, form in formats.items() if name in shown}
    remarks = [f"{name}: {status}" for name, status in table["status"].items() if status != "ok"]
    return "\n".join(["", shown.to_string(formatters=formatters, na_rep="-"), *remarks])


def _rounded_up(bound: float) -> str:
    """Six digits that are still a bound."""
    return f"{Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound):g}"
