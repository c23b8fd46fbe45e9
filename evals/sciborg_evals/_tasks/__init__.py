"""`sciborg eval tasks`."""
