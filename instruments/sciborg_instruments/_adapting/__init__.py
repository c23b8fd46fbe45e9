"""What the adapters for other libraries' devices share."""
