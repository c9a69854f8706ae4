"""The files that jax.export writes."""
