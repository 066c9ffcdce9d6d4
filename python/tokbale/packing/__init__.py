"""From sources to a bale: options, the plan, its executors, and the output folder."""
