"""One reader for each way to write the arguments of a call."""
