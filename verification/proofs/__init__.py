"""Proofs about losses, for all real u and all allowed parameters."""

from marginlab.verification.proofs.audits import Audit, Finding, audit
from marginlab.verification.proofs.claims import Proof, prove

__all__ = ["Audit", "Finding", "Proof", "audit", "prove"]
