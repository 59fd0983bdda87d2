"""Decides whether `proxy --repair` turns the text of a reply into calls. docs/proxy.md lists the five rules."""
