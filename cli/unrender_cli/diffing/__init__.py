"""Finds where parsers disagree, and shrinks such a case."""
