"""Builds quantised models. Scales are powers of two, so float32 is exact and ties are common."""

import numpy as np
from models import check, node, steps


def integers(dtype, *shape, seed=0):
    """Over the whole range of the type."""
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape, dtype)


class Builder:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, dtype=np.uint8):
        self.dtype = dtype
        self.nodes = []
        self.weights = {}

    def name(self, value):
        """An array becomes a weight."""
        if isinstance(value, str):
            return value
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = " ".join(map(self.name, inputs))
        self.nodes.append(node(op_type, inputs, " ".join(names), **attributes))
        return names[0] if outputs == 1 else names

    def grid(self, scale, zero_point):
        """The zero point is given as for uint8."""
        return np.float32(scale), self.dtype(zero_point + np.iinfo(self.dtype).min)

    def rounded(self, x, scale=1 / 32, zero_point=120):
        grid = self.grid(scale, zero_point)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *grid), *grid)

    def filters(self, *shape, axis=0, dtype=np.int8, per_channel=True):
        w = integers(dtype, *shape, seed=len(self.nodes))
        count = (shape[axis],) if per_channel else ()
        scale = np.float32(0.5 ** (9 + integers(np.uint8, *count) % 2))
        zero_point = (integers(np.uint8, *count) % 5 + (126 if dtype == np.uint8 else 0)).astype(
            dtype
        )
        return self.op("DequantizeLinear", w, scale, zero_point, axis=axis)

    def bias(self, count):
        return self.op("DequantizeLinear", np.int32(integers(np.int8, count)), np.float32(1 / 256))

    def conv(self, x, channels=4, filters=4):
        return self.op("Conv", x, self.filters(filters, channels, 1, 1), self.bias(filters))

    def check(self, feeds, outputs, **options):
        """Compares with the reference, and returns the Predictor."""
        return check(self.nodes, feeds, outputs, self.weights, **options)

    def steps(self, feeds, outputs, **options):
        """The same, but returns the steps, with Q and DQ for the conversions."""
        found = steps(self.check(feeds, outputs, **options), feeds)
        return [s.replace("DequantizeLinear", "DQ").replace("QuantizeLinear", "Q") for s in found]
