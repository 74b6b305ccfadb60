"""Vocabularies, and the layers of a translation model. Tokens are [steps, sentences]."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from doppio.models.seq2seq._decoder import (
    LSTMWithAttentionDecoder,
    build_embedding_decoder,
    build_initial_rnn_decoder_states,
    output_projection,
)
from doppio.models.seq2seq._encoder import (
    build_embedding_encoder,
    build_embeddings,
    get_layer_scope,
    rnn_bidirectional_layer,
    rnn_unidirectional_layer,
)

__all__ = [
    "EOS",
    "EOS_ID",
    "GO",
    "GO_ID",
    "PAD",
    "PAD_ID",
    "UNK",
    "UNK_ID",
    "LSTMWithAttentionDecoder",
    "build_embedding_decoder",
    "build_embedding_encoder",
    "build_embeddings",
    "build_initial_rnn_decoder_states",
    "gen_vocab",
    "get_layer_scope",
    "get_numberized_sentence",
    "output_projection",
    "rnn_bidirectional_layer",
    "rnn_unidirectional_layer",
]

PAD, GO, EOS, UNK = "<PAD>", "<GO>", "<EOS>", "<UNK>"
PAD_ID, GO_ID, EOS_ID, UNK_ID = range(4)


def gen_vocab(corpus: str, unk_threshold: int) -> dict[str, int]:
    """Numbers the four special tokens, and the file's words that occur more often than that."""
    with open(corpus) as lines:
        counts = Counter(word for line in lines for word in line.split())
    words = [PAD, GO, EOS, UNK, *(word for word in counts if counts[word] > unk_threshold)]
    return {word: i for i, word in enumerate(dict.fromkeys(words))}


def get_numberized_sentence(sentence: str, vocab: Mapping[str, int]) -> list[int]:
    return [vocab[word if word in vocab else UNK] for word in sentence.split()]
