"""A rank of a simulated job: it runs the user's script, and forwards its calls to the engine."""
