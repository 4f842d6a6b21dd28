"""Finding a checkpoint's files and reading them as checked data, without running anything."""
