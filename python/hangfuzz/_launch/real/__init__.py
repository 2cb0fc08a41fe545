"""A script on real ranks, under torchrun: records its calls, watches it, and injects a saved case."""
