"""Formulas and theorems that do not hold as printed, each run beside its correction.

The printed versions exist only here: no model or solver offers them.
"""

from marginlab.verification.errata import (
    fuzzy_pinball,
    generalized_pinball,
    nonparallel,
    smooth_pinball,
    welsch,
)

_MODULES = smooth_pinball, generalized_pinball, fuzzy_pinball, welsch, nonparallel
CHECKS = [check for module in _MODULES for check in module.checks.declared]
