"""The server: public protocols in this process, and an engine in another for each device."""
