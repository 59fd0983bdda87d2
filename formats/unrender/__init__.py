"""Turn raw model generations into OpenAI messages and deltas."""
