"""Finds what went wrong in a generation, the likely cause, and the fix.

`examine` runs the checks on one generation. An `Examiner` does so for a whole input, and keeps a `Report`.
findings.toml has the wording of each finding, and remedies.toml has the fixes for each server.
"""

from unrender_cli.checks.examiner import Examiner, examine, kinds_found
from unrender_cli.checks.findings import KINDS

__all__ = ["KINDS", "Examiner", "examine", "kinds_found"]
