"""The fields that prepare and measure a state, as a device is asked for them."""
