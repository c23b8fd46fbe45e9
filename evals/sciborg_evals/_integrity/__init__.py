"""`sciborg eval integrity`."""
