"""`sciborg eval requests`: plain-English requests, graded on what really ran."""
