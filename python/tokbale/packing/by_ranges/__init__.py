"""An ordered pack whose keys no one process holds: on Ray, and past `--memory`."""
