"""Jobs of several processes, and the arrays that they exchange."""
