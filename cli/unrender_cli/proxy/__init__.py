"""Forwards a client's calls to one server, and turns them into generations.

The traffic has its own thread (`server`, `relay`), which only queues what it saw. The command's thread (`recorder`)
does all parsing, checking and writing, so that this work cannot delay or break a call.
"""
