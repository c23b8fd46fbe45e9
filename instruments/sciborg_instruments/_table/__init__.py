"""An instrument from a table of values, states and commands, which SCPI and EPICS share."""
