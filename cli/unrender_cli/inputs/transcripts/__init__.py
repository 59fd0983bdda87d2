"""Whole conversations: as a chat template renders them, or as a request holds them."""
