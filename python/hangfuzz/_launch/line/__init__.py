"""A launch line. It runs as typed, once, in the sandbox, up to where it starts its ranks."""
