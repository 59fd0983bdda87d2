"""Formats from a model's own files: its chat template or its response template."""
