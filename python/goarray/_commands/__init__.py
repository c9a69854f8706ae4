"""The commands of `python -m goarray`. A `main` may return an exit status."""
