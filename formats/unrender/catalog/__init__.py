"""The built-in formats: one spec each in specs/, the registry that loads them, and detection."""
