"""Where hangfuzz stands in front of a library: the registry, and one module for each thing that is patched.

A module declares its hooks as constants. Nothing is patched until a feature subscribes to one.
"""
