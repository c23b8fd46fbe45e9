"""`sciborg eval speed`."""
