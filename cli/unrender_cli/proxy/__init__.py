"""Passes a client's calls to one server, and makes generations of them.

The traffic has a thread of its own (`server`, `relay`), which only hands over what it saw. All reading, checking and
writing is done by the command's thread (`recorder`), so that this work cannot delay or break a call.
"""
