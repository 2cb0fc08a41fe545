"""Helpers that keep no state and patch nothing."""
