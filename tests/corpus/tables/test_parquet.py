import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vocable.corpus.rows import Recording, Row
from vocable.corpus.tables import open_table
from vocable.errors import InputError


@pytest.fixture
def parquet(write):
    def parquet(name, **columns):
        pq.write_table(pa.table(columns), path := write(name), row_group_size=40)
        return path

    return parquet


def wreck(path, is_wrecked):
    """Overwrite column chunks, so that reading one fails."""
    metadata, data = pq.read_metadata(path), bytearray(path.read_bytes())
    for group in range(metadata.num_row_groups):
        for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
            if is_wrecked(group, chunk.path_in_schema):
                start, size = chunk.dictionary_page_offset, chunk.total_compressed_size
                data[start : start + size] = b"\xff" * size
    path.write_bytes(data)


def test_every_form_of_audio(parquet, read, tmp_path):
    def sources(cells):
        return [row.audio for row in read(parquet("a.parquet", audio=cells), needs="audio")]

    on_disk = Recording("a.wav", str(tmp_path / "a.wav"))
    assert sources(["a.wav", None]) == [on_disk, None]
    assert sources([b"RIFF", None]) == [Recording("", b"RIFF"), None]
    assert sources([b"RIFF"] * 2) == [Recording("", b"RIFF")] * 2
    assert sources([{"bytes": b"RIFF"}, None]) == [Recording("", b"RIFF"), None]
    structs = [(b"RIFF", "b.wav"), (b"RIFF", None), (None, "a.wav"), (None, None)]
    assert sources([{"bytes": b, "path": p} for b, p in structs] + [None]) == [
        *(Recording("b.wav", b"RIFF"), Recording("", b"RIFF"), on_disk, Recording("", b""), None)
    ]
    held, missing = sources([{"array": [0.25, -0.5], "sampling_rate": 16000}, None])
    samples, rate = held.source
    assert (samples.tolist(), samples.dtype, rate, missing) == (
        [0.25, -0.5],
        np.float32,
        16000,
        None,
    )


def test_rows_across_batches_and_groups(parquet, read):
    path = parquet(
        "a.parquet",
        id=range(100),
        target_text=pa.array([f"T{n}" for n in range(100)]).dictionary_encode(),
        prompt_audio=[{"bytes": bytes([n]), "path": None} for n in range(100)],
        prompt_audio_cosy2_tokens=[[n] for n in range(100)],
    )
    assert read(path) == [
        Row(str(n), f"row {n + 1}", f"T{n}", None, Recording("", bytes([n])), (n,))
        for n in range(100)
    ]


@pytest.mark.parametrize("cell", [{"bytes": b"RIFF", "path": "a.wav"}, b"RIFF"])
def test_the_outline_reads_no_audio(cell, parquet):
    path = parquet("a.parquet", audio=[cell] * 50)
    wreck(path, lambda _, column: column != "audio.path")
    table = open_table(str(path), needs="audio")
    assert sum(row.audio is not None for row in table.outline()) == 50
    with pytest.raises(InputError, match=r"a\.parquet"):
        next(table.select([0]))


def test_select_skips_whole_groups(parquet):
    path = parquet("a.parquet", text=[f"T{n}" for n in range(100)])
    wreck(path, lambda group, _: group == 1)
    assert [row.text for row in open_table(str(path)).select([39, 80, 100])] == ["T39", "T80"]


def test_shards_beside_their_clips(parquet, write, read, tmp_path):
    for n in range(3):
        parquet(f"data/part-{n}.parquet", text=["A", "B"][:n] or pa.array([], pa.string()))
        write(f"clips/{n}.wav"), write(f"clips/test-{n}.wav")
    parquet("data/part-3.parquet", text=["C"], prompt_audio=["clips/0.wav"])
    rows = read(tmp_path)
    assert [(int(row.id), row.text) for row in rows] == [(1, "A"), (2, "A"), (3, "B"), (4, "C")]
    assert rows[3].place == "row 1 of data/part-3.parquet"
    assert rows[3].prompt_audio.source == str(tmp_path / "clips/0.wav")


def test_a_file_that_is_not_parquet(write, refusal):
    assert "damaged" in refusal(write("a.parquet", "version https://git-lfs"))
