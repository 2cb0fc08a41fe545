"""A process from start to end, simulated or real. It puts the lower layers together."""
