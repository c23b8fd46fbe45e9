"""`sciborg eval crash`."""
