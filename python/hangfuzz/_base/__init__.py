"""Helpers that know no rank and patch nothing."""
