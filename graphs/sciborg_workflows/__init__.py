"""Workflows: graphs composed from the engine's nodes."""
