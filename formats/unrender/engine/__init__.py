"""The incremental parser. docs/engine.md shows how its parts fit."""
