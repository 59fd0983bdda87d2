"""The cursor over a growing text, and the patterns that it matches."""
