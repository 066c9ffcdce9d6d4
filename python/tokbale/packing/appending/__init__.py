"""`pack --append`: new sources go at the end of a bale, whose own files stay as they are."""
