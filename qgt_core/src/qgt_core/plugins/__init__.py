"""Finding plugins, and sending events to those that listen."""
