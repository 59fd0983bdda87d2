"""Unmodified llama.cpp and Ollama servers as parsers. Each serves a model that outputs the generation."""
