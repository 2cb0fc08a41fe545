"""What simulated and real ranks both need to know about the user's script."""
