import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import Wav2Vec2CTCTokenizer

from tests.models.teacher.tiny import edit
from vocable import ModelError
from vocable.models.teacher.vocabulary import Vocabulary

STYLES = {
    "fairseq": (["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B"], {}),
    "fine-tuned": (["A", "É", "|", "[UNK]", "[PAD]"], {"pad_token": "[PAD]", "unk_token": "[UNK]"}),
    "lower": (["_", "A", "<unk>", "<pad>"], {"word_delimiter_token": "_", "do_lower_case": True}),
}


@pytest.fixture(scope="module", params=STYLES)
def decoders(request, tmp_path_factory):
    (tokens, options), folder = STYLES[request.param], tmp_path_factory.mktemp("vocabulary")
    edit(folder / "vocab.json", **{token: i for i, token in enumerate(tokens)})
    theirs = Wav2Vec2CTCTokenizer(folder / "vocab.json", **options)
    theirs.save_pretrained(folder)
    return Vocabulary(folder), theirs


@given(st.lists(st.integers(0, 8), min_size=1, max_size=12))
def test_text_is_what_transformers_decodes(decoders, choices):
    ours, theirs = decoders
    assert ours.text(choices) == theirs.decode(choices)


@pytest.mark.parametrize(
    ("tokens", "settings", "message"),
    [
        (None, {}, "has no vocab.json"),
        ({"eng": {"a": 0}}, {}, "each token one number"),
        ({"a": 0}, {}, "lacks CTC's blank"),
        ({"<pad>": 0}, {"tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer"}, "tokenizer_class is"),
        ({"<pad>": 0}, {"added_tokens_decoder": ["a"]}, "added_tokens_decoder is"),
    ],
)
def test_what_cannot_be_decoded_is_refused(tokens, settings, message, tmp_path):
    if tokens:
        edit(tmp_path / "vocab.json", **tokens)
    edit(tmp_path / "tokenizer_config.json", **settings)
    with pytest.raises(ModelError, match=message):
        Vocabulary(tmp_path)
