"""Bales, documents, rows, mixtures and curricula: the public classes, and what serves them."""
