"""The one incremental engine. docs/architecture.md shows how its parts fit."""
