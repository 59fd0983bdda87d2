"""Times unrender beside other parsers. Run `python -m benchmarks --help` from the repository's root."""
