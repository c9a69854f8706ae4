"""What needs no device: the extension, errors, settings, dtypes, nested containers and checks of arguments."""
