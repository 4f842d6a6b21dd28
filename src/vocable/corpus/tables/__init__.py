"""Reading a corpus from a file, a folder or a Hugging Face dataset."""

from vocable.corpus.tables.sources import open_table

__all__ = ["open_table"]
