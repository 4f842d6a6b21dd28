"""The engine: requests in, batched work on one device, audio out."""
