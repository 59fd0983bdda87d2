"""Writes generations from known messages, and finds the ways in which a parser gets them wrong.

Each generation is a plain call with a few mutations. A failure's cause is the smallest set of them that still fails.
"""
