"""`spca-sdp verify`."""

from argparse import Namespace

from spca_sdp.cli.source import read_covariance
from spca_sdp.storage import load


def run_verify(arguments: Namespace) -> int:
    """Say what a saved result proves about the data. Returns the exit status."""
    result = load(arguments.result)  # first, because the data may take long to read
    proved, words = result._verdict(read_covariance(arguments).cov)
    print(words)
    return 0 if proved else 1
