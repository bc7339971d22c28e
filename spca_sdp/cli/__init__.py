"""The command `spca-sdp`."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from spca_sdp.cli.arguments import parse
from spca_sdp.cli.commands import run_compare, run_fit, run_verify
from spca_sdp.cli.output import tell

__all__ = ["main"]

_COMMANDS = {"fit": run_fit, "compare": run_compare, "verify": run_verify}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that a console cannot show
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: tell("warning", str(message))
            status = _COMMANDS[arguments.command](arguments) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("error", "interrupted.")
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        tell("error", f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return 1
    except (ValueError, MemoryError) as error:
        tell("error", str(error) or "out of memory.")
        return 1
    return status
