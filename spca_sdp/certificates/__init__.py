"""What is proved, and its checking. Nothing here imports a solver."""

from spca_sdp.certificates.certificate import Certificate, Leaf

__all__ = ["Certificate", "Leaf"]
