"""`camoseg bench`: the time of each stage on each backend, beside other people's models."""
