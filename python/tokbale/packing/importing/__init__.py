"""`import`: a bale of ids that are tokenized already."""
