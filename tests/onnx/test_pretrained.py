"""A pretrained model, from its download to the right answers."""

import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/nearest_sentence.py"
MODEL = "Xenova/all-MiniLM-L6-v2"


def test_the_example_finds_the_nearest_sentences(capsys):
    try:
        for file in "tokenizer.json", "onnx/model.onnx":
            hf_hub_download(MODEL, file)
    except Exception as error:  # Its kinds differ between the client's versions.
        reason = f"no pretrained model is tested, since {MODEL} cannot be downloaded: {error}"
        with capsys.disabled():  # A quiet pytest would show only an "s".
            print(f"\nSKIPPED: {reason}")
        pytest.skip(reason)
    answers = subprocess.check_output([sys.executable, EXAMPLE], text=True).splitlines()[1::2]
    # The cosines are ONNX Runtime's.
    expected = [("espresso", 0.469), ("striker", 0.362), ("Kittens", 0.643)]
    for answer, (word, cosine) in zip(answers, expected, strict=True):
        assert word in answer
        assert float(answer.split()[0]) == pytest.approx(cosine, abs=0.002)
