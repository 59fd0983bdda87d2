"""One thin module per command. Each holds a function of the same name, which returns the exit status."""
