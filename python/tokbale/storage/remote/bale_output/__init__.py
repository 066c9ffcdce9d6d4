"""A bale that is being made at a URL: its work files, its commit, and the clearing up."""
