"""Products of matrices and vectors."""

__all__: list[str] = []
