"""Makes the race's ONNX models from pretrained ones: python -m race.pretrained NAME FOLDER"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import timm
import torch
import transformers

PRUNED_SHARE = 0.9


def _export(network: Any, call: Callable[..., Any], path: Path, **inputs: Any) -> None:
    """`call` takes the inputs in order. Each is an example, and the names of its free axes."""

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return call(*tensors)

    examples, free_axes = zip(*inputs.values())
    torch.onnx.export(
        Wrapper().eval(),
        examples,
        path,
        input_names=list(inputs),
        dynamic_shapes=(free_axes,),
        dynamo=True,
    )


def resnet50(path: Path) -> None:
    """By PyTorch's older exporter, which most models in use came from."""
    torch.onnx.export(
        timm.create_model("resnet50.a1_in1k", pretrained=True).eval(),
        (torch.rand(1, 3, 224, 224),),
        path,
        input_names=["image"],
        dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )


def minilm(path: Path, file: str = "model.onnx") -> None:
    published = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    shutil.copyfile(published, path)


def minilm_int8(path: Path) -> None:
    """Its activations are quantised during each run."""
    minilm(path, "model_quantized.onnx")


def minilm_pruned(path: Path) -> None:
    """It is not trained again, so it is only good for timing."""
    minilm(path)
    model = onnx.load(path)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "MatMul" and (tensor := weights.get(node.input[1])):
            values = onnx.numpy_helper.to_array(tensor).copy()
            smallest = np.argsort(np.abs(values), axis=None)[: int(PRUNED_SHARE * values.size)]
            values.flat[smallest] = 0
            tensor.raw_data = values.tobytes()
    onnx.save(model, path)


def distilbert(path: Path) -> None:
    network = transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    axes = {0: "batch", 1: "length"}
    _export(
        network,
        lambda ids, mask: network(ids, attention_mask=mask).last_hidden_state,
        path,
        input_ids=(torch.randint(1000, (2, 16)), axes),
        attention_mask=(torch.arange(32).view(2, 16).lt(30).long(), axes),
    )


def vit(path: Path) -> None:
    network = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    image = torch.rand(2, 3, 224, 224), {0: "batch"}
    _export(network, lambda pixels: network(pixels).logits, path, image=image)


def distilgpt2(path: Path) -> None:
    """A step takes tokens and the past keys and values, and gives logits and the present ones."""
    network = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    config = network.config

    def step(ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for index in range(config.n_layer):
            cache.update(past[2 * index], past[2 * index + 1], index)
        result = network(ids, past_key_values=cache, logits_to_keep=1)
        present = [(layer.keys, layer.values) for layer in cache.layers]
        return result.logits, present

    shape = (1, config.n_head, 5, config.n_embd // config.n_head)
    past = {
        f"past_{part}_{index}": (torch.rand(shape), {2: "past"})
        for index in range(config.n_layer)
        for part in ("keys", "values")
    }
    _export(network, step, path, input_ids=(torch.randint(1000, (1, 3)), {1: "new"}), **past)


if __name__ == "__main__":
    makers = resnet50, minilm, minilm_int8, minilm_pruned, distilbert, vit, distilgpt2
    {make.__name__: make for make in makers}[sys.argv[1]](Path(sys.argv[2], "model.onnx"))
