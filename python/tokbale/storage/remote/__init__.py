"""Bales in object stores, on web servers and on the Hub."""
