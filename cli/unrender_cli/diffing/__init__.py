"""Find where parsers disagree, and cut such a case down."""
