"""The student's vocabulary of BPE pieces."""

from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers


def learn_pieces(texts: Iterable[str], size: int) -> Tokenizer:
    """The blank is piece 0. Every character is a piece, even if that passes `size`."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=["<blank>"], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
