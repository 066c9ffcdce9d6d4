"""Requests across a network: making, retrying and joining them, and reading their answers."""
