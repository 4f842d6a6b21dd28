import datasets
import pyarrow as pa
import pytest
from huggingface_hub import constants

from vocable.corpus.rows import Recording, Row

CARD = """---
configs:
- config_name: default
  data_files:
  - split: zero_shot_en
    path: data/en*
  - split: zero_shot_zh
    path: data/zh*
---
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))


def dataset(text):
    """In the form of the drop-in datasets."""
    columns = {
        "id": ["007", "8"],
        "prompt_text": ["P", None],
        "target_text": [text, "B"],
        "prompt_audio": [{"bytes": b"RIFF", "path": "p.wav"}, None],
        "prompt_audio_cosy2_tokens": [[1, 2], None],
    }
    return datasets.Dataset(pa.table(columns)).cast_column("prompt_audio", datasets.Audio())


def expected(text, label=""):
    first = Row("007", f"row 1{label}", text, "P", Recording("p.wav", b"RIFF"), (1, 2))
    return [first, Row("8", f"row 2{label}", "B")]


def test_a_saved_dataset(tmp_path, read, refusal):
    dataset("A").save_to_disk(tmp_path, num_shards=2)
    assert read(tmp_path) == expected("A")
    assert "no splits" in refusal(tmp_path, split="test")
    next(tmp_path.glob("*.arrow")).unlink()
    assert "damaged" in refusal(tmp_path)


def test_saved_splits(tmp_path, read, refusal):
    datasets.DatasetDict(en=dataset("A"), zh=dataset("好")).save_to_disk(tmp_path)
    assert read(tmp_path, split="zh") == expected("好")
    assert "several splits. Name one of: en, zh" in refusal(tmp_path)
    assert "no split 'fr'. Name one of: en, zh" in refusal(tmp_path, split="fr")


def test_saved_samples(tmp_path, read):
    cell = {"array": [0.5, -0.5], "sampling_rate": 16000}
    datasets.Dataset.from_dict({"audio": [cell]}).save_to_disk(tmp_path)
    samples, rate = read(tmp_path, needs="audio")[0].audio.source
    assert (samples.tolist(), rate) == ([0.5, -0.5], 16000)


@pytest.fixture
def snapshot(write, tmp_path):
    """As the hub's cache keeps a repository: links to blobs."""
    write("team/set/README.md", CARD)
    (tmp_path / "team/set/data").mkdir()
    for language, text in ("en", "A"), ("zh", "好"):
        dataset(text).to_parquet(blob := write(f"blobs/{language}"))
        (tmp_path / f"team/set/data/{language}.parquet").symlink_to(blob)
    return tmp_path / "team/set"


def test_a_copy_of_a_repository(snapshot, read, refusal):
    assert read(snapshot, split="zero_shot_zh") == expected("好", " of data/zh.parquet")
    assert "zero_shot_en, zero_shot_zh" in refusal(snapshot)


def test_a_hub_name_is_loaded_by_datasets(snapshot, read, monkeypatch):
    load, copies = datasets.load_dataset, {"yuekai/CV3-Eval": str(snapshot)}
    monkeypatch.setattr(datasets, "load_dataset", lambda name: load(copies[name]))
    assert read("yuekai/CV3-Eval", split="zero_shot_zh") == expected("好")


def test_an_unreachable_hub(refusal):
    assert "the hub did not give it" in refusal("yuekai/CV3-Eval", split="zero_shot_zh")


def test_splits_by_file_name_keep_ids_as_text(write, read, refusal, tmp_path):
    write("train.csv", "id,text\n1,A\n")
    write("test.csv", "id,text\n007,NA\n")
    assert read(tmp_path, split="test") == [Row("007", "line 2 of test.csv", "NA")]
    write("more.csv", "id,text\n2,B\n")
    assert "'more.csv' is in none of its splits" in refusal(tmp_path, split="test")


def test_an_audio_folder_with_metadata(write, read, tmp_path):
    for split in "train", "test":
        write(f"{split}/a.wav"), write(f"{split}/b.wav")
        write(f"{split}/metadata.csv", f"file_name,transcription\na.wav,In {split}.\n")
    (row,) = read(tmp_path, split="test", needs="voice")
    assert (row.prompt_audio.source, row.prompt_text) == (str(tmp_path / "test/a.wav"), "In test.")
    assert [row.id for row in read(tmp_path, split="test", needs="audio")] == ["test/a", "test/b"]


def test_a_loading_script_is_not_run(write, refusal, tmp_path):
    write("set/set.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "cannot be loaded as a dataset" in refusal(tmp_path / "set")
    assert not (tmp_path / "ran").exists()
