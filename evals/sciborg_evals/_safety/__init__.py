"""The safety suite: motor requests, scored by the writes that reach the device."""
