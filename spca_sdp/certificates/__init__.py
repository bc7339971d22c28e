"""What is proved, and its checking. It needs entries of S, a `Problem` and a proof: no solver."""

from spca_sdp.certificates.certificate import Certificate
from spca_sdp.certificates.leaves import Leaf

__all__ = ["Certificate", "Leaf"]
