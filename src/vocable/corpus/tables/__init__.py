"""Reading a corpus from a file, a folder or a Hugging Face dataset."""

from vocable.corpus.tables.sources import is_clip_folder, open_table

__all__ = ["is_clip_folder", "open_table"]
