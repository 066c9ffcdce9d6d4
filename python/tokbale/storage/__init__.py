"""Where a bale's bytes are, and how a change to them is committed."""
