"""Makes the nets of a LayerModelHelper. With `include_tags`, a layer needs one of those tags."""

from __future__ import annotations

from collections.abc import Collection

from doppio._graph.net import Net
from doppio.layer_model_helper import LayerModelHelper
from doppio.layers.tags import Tags

__all__ = ["generate_eval_net", "generate_predict_net", "generate_training_nets_forward_only"]


def _net(name: str, model: LayerModelHelper, without: str, include: Collection[str] | None) -> Net:
    net = Net(name)
    for layer in model.layers:
        if without not in layer.tags and (include is None or layer.tags.intersection(include)):
            net.extend_ops([layer.op])
    return net


def generate_predict_net(
    model: LayerModelHelper, include_tags: Collection[str] | None = None
) -> Net:
    return _net("predict_net", model, Tags.EXCLUDE_FROM_PREDICTION, include_tags)


def generate_eval_net(model: LayerModelHelper, include_tags: Collection[str] | None = None) -> Net:
    return _net("eval_net", model, Tags.EXCLUDE_FROM_EVAL, include_tags)


def generate_training_nets_forward_only(
    model: LayerModelHelper, include_tags: Collection[str] | None = None
) -> tuple[Net, Net]:
    """The init net, which is empty since these layers have no parameters, and the forward pass."""
    return Net("train_init_net"), _net("train_net", model, Tags.EXCLUDE_FROM_TRAIN, include_tags)
