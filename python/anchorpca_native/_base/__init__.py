"""Base classes, errors and type aliases."""
