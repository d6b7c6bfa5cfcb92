"""The five papers' theorems, one short function each, and `verify`, which runs them on data."""

from marginlab.verification.theorems.report import Record, Report
from marginlab.verification.theorems.run import select, verify

__all__ = ["Record", "Report", "select", "verify"]
