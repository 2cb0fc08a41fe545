"""What a simulated rank tells the engine beside its calls, so that the run can be judged."""
