"""Clients, devices, shardings and arrays, and the transfers between them, the host and files."""
