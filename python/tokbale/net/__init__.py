"""Requests across a network: making and retrying them, and reading their answers."""
