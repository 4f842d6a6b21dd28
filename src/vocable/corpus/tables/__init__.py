"""Reading a corpus from any of the formats that people keep one in."""
