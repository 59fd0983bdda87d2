"""Writes a message as text, by a spec's first layouts and its `[render]` table. `rendering` checks the text."""
