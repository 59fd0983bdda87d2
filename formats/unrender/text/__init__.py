"""Text utilities: markers, end tokens, quotations, and JSON that keeps its digits."""
