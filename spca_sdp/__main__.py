"""``python -m spca_sdp`` is the command ``spca-sdp``."""

from spca_sdp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
