"""Embeds sentences with all-MiniLM-L6-v2, and finds the one whose meaning is nearest to a query.

pip install huggingface_hub "tokenizers<1"
python examples/nearest_sentence.py "Is it going to rain?"

The first run downloads the model, which is 90 MB.
"""

from __future__ import annotations

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from doppio import workspace

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Heavy showers are expected this afternoon.",
    "A double espresso takes eighteen grams of finely ground beans.",
    "The striker scored twice in the second half.",
    "The central bank has raised interest rates again.",
    "Kittens sleep for most of the day.",
    "The last train to the airport leaves at midnight.",
]
QUERIES = [
    "How do I make strong coffee?",
    "Who won the football match?",
    "My cat is always napping.",
]


class Embedder:
    def __init__(self) -> None:
        self.predictor = workspace.Predictor.from_onnx(hf_hub_download(MODEL, "onnx/model.onnx"))
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()  # To the longest of a batch.

    def __call__(self, sentences: list[str]) -> NDArray[np.float32]:
        """A row of length 1 for each sentence: the direction of the mean of its tokens' vectors."""
        encodings = self.tokenizer.encode_batch(sentences)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        (tokens,) = self.predictor.run(
            {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        )
        vectors: NDArray[np.float32] = tokens.sum(axis=1, where=mask[:, :, None] == 1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def main() -> None:
    queries = sys.argv[1:] or QUERIES
    embed = Embedder()
    for query, cosines in zip(queries, embed(queries) @ embed(SENTENCES).T):
        print(f"{query}\n  {cosines.max():.3f}  {SENTENCES[cosines.argmax()]}")


if __name__ == "__main__":
    main()
