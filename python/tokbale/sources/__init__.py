"""Where text comes from: files, the Hub, other URLs, pipes and Python objects."""
