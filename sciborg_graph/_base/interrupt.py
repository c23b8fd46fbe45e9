"""The command line's signal handler, apart so that installing it imports nothing."""


def interrupt(*_: object) -> None:
    """A run that finds this installed ends at a signal by returning its record, to be printed."""
    raise KeyboardInterrupt
