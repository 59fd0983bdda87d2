"""What a client received from a server. Most of it is a parse already, and has no raw text."""
