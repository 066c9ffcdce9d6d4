"""The order of a run across changes, and the history that a loader's state keeps of them."""
