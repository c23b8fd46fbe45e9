"""The suites behind `sciborg eval`."""
