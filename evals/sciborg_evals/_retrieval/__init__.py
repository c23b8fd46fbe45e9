"""`sciborg eval retrieval`."""
