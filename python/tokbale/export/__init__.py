"""Writes a bale in the formats that other trainers read."""
