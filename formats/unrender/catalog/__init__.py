"""The built-in formats: one spec each in specs/, and the registry that loads them."""
