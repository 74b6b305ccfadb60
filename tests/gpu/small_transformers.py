"""A small BERT and a small Llama in ONNX, spelt out as PyTorch's exporters do it."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, WIDTH, HEADS, KEY_HEADS = 150, 32, 4, 2
HEAD_WIDTH = WIDTH // HEADS
LOWEST = np.finfo(np.float32).min


class Graph:
    """`g.Add(x, 1)` adds a node and returns its output. An input that is no name is a constant."""

    def __init__(self):
        self.nodes, self.weights, self.inputs = [], [], []
        self.random = np.random.default_rng(0)

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            names = [f"{op_type}_{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape):
        return self.constant(self.random.standard_normal(shape) / np.sqrt(shape[0]))

    def input(self, name, element, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def model(self, *outputs):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "small", self.inputs, ports, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def size(g, x, axis):
    return g.Gather(g.Shape(x), axis)


def sizes(g, *values):
    return g.Concat(*(g.Unsqueeze(value, [0]) for value in values), axis=0)


def expand(g, x, shape):
    """PyTorch's -1 keeps a size, where ONNX wants a 1."""
    ones = g.ConstantOfShape(g.Shape(shape), value=numpy_helper.from_array(np.ones(1, np.int64)))
    return g.Expand(x, g.Where(g.Equal(shape, g.Mul(ones, -1)), ones, shape))


def split_heads(g, x, heads):
    shape = sizes(g, size(g, x, 0), size(g, x, 1), heads, HEAD_WIDTH)
    return g.Transpose(g.Reshape(x, shape), perm=[0, 2, 1, 3])


def attend(g, q, k, v, mask):
    width = g.Cast(g.Slice(g.Shape(q), [-1], [4]), to=TensorProto.FLOAT)
    scale = g.Sqrt(g.Div(1.0, g.Sqrt(width)))
    scores = g.MatMul(g.Mul(q, scale), g.Mul(g.Transpose(k, perm=[0, 1, 3, 2]), scale))
    p = g.Softmax(g.Add(scores, mask), axis=-1)
    y = g.Transpose(g.MatMul(g.Where(g.IsNaN(p), 0.0, p), v), perm=[0, 2, 1, 3])
    return g.Reshape(y, sizes(g, size(g, y, 0), size(g, y, 1), WIDTH))


def bert():
    g = Graph()
    ids = g.input("input_ids", TensorProto.INT64, "batch", "length")
    mask = g.input("attention_mask", TensorProto.INT64, "batch", "length")

    def linear(x, fan_in=WIDTH, fan_out=WIDTH):
        return g.Add(g.normal(fan_out), g.MatMul(x, g.normal(fan_in, fan_out)))

    def norm(x):
        return g.LayerNormalization(x, np.linspace(0.5, 1.5, WIDTH), g.normal(WIDTH), axis=-1)

    batch, length = size(g, ids, 0), size(g, ids, 1)
    positions = g.Slice(np.arange(64)[None], [0], sizes(g, length), [1])
    types = expand(g, np.zeros((1, 1), np.int64), sizes(g, batch, length))
    x = g.Add(g.Gather(g.normal(VOCABULARY, WIDTH), ids), g.Gather(g.normal(2, WIDTH), types))
    x = norm(g.Add(x, g.Gather(g.normal(64, WIDTH), positions)))
    mask = expand(g, g.Unsqueeze(mask, [1, 2]), sizes(g, batch, 1, length, length))
    hidden = g.Sub(1.0, g.Cast(mask, to=TensorProto.FLOAT))
    mask = g.Where(g.Cast(hidden, to=TensorProto.BOOL), LOWEST, hidden)

    for _ in range(2):
        q, k, v = (split_heads(g, linear(x), HEADS) for _ in range(3))
        x = norm(g.Add(linear(attend(g, q, k, v, mask)), x))
        h = linear(x, fan_out=2 * WIDTH)
        h = g.Mul(g.Mul(h, g.Add(g.Erf(g.Div(h, 2**0.5)), 1.0)), 0.5)
        x = norm(g.Add(linear(h, fan_in=2 * WIDTH), x))
    first = g.Gather(x, 0, axis=1)
    return g.model(x, g.Tanh(g.Gemm(first, g.normal(WIDTH, WIDTH), g.normal(WIDTH), transB=1)))


def bert_inputs(batch, length):
    ids = np.random.default_rng(length).integers(VOCABULARY, size=(batch, length))
    padded = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": padded.astype(np.int64)}


def llama():
    """One layer with a cache. It also gives the likeliest tokens to follow."""
    g = Graph()
    ids = g.input("input_ids", TensorProto.INT64, "batch", "length")
    mask = g.input("attention_mask", TensorProto.INT64, "batch", "total")
    past_k, past_v = (
        g.input(name, TensorProto.FLOAT, "batch", KEY_HEADS, "past", HEAD_WIDTH)
        for name in ("past_key", "past_value")
    )

    def linear(x, fan_in=WIDTH, fan_out=WIDTH):
        return g.MatMul(x, g.normal(fan_in, fan_out))

    def norm(x):
        root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=[-1]), 1e-5))
        return g.Mul(np.linspace(0.5, 1.5, WIDTH), g.Mul(x, g.Div(1.0, root)))

    def rotate(x):
        half = sizes(g, g.Div(size(g, x, 3), 2))
        front, back = g.Slice(x, [0], half, [3]), g.Slice(x, half, [2**63 - 1], [3])
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(back), front, axis=-1), sin))

    def repeat(x):
        batch, total = size(g, x, 0), size(g, x, 2)
        x = expand(g, g.Unsqueeze(x, [2]), sizes(g, batch, -1, HEADS // KEY_HEADS, total, -1))
        return g.Reshape(x, sizes(g, batch, HEADS, total, HEAD_WIDTH))

    past = size(g, past_k, 2)
    total = g.Add(past, size(g, ids, 1))
    positions = g.Range(past, total, 1)
    causal = g.LessOrEqual(g.Range(0, total, 1), g.Unsqueeze(positions, [1]))
    visible = g.And(causal, g.Unsqueeze(g.Cast(mask, to=TensorProto.BOOL), [1, 2]))
    mask = g.Where(visible, 0.0, LOWEST)
    frequencies = 100.0 ** -np.linspace(0, 1, HEAD_WIDTH // 2)[None]
    angles = g.MatMul(g.Cast(g.Unsqueeze(positions, [1]), to=TensorProto.FLOAT), frequencies)
    angles = g.Unsqueeze(g.Concat(angles, angles, axis=-1), [0, 1])
    cos, sin = g.Cos(angles), g.Sin(angles)

    x = g.Gather(g.normal(VOCABULARY, WIDTH), ids)
    h = norm(x)
    q = rotate(split_heads(g, linear(h), HEADS))
    k, v = (split_heads(g, linear(h, fan_out=KEY_HEADS * HEAD_WIDTH), KEY_HEADS) for _ in range(2))
    k, v = g.Concat(past_k, rotate(k), axis=2), g.Concat(past_v, v, axis=2)
    x = g.Add(x, linear(attend(g, q, repeat(k), repeat(v), mask)))
    h = norm(x)
    gate = linear(h)
    x = g.Add(x, linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(h))))
    logits = linear(norm(x), fan_out=VOCABULARY)
    last = g.Gather(logits, -1, axis=1)
    return g.model(logits, k, v, g.ArgMax(last, axis=-1), *g.TopK(last, [3], outputs=2))


def llama_inputs(batch, length, past):
    random = np.random.default_rng(past)
    key, value = random.standard_normal((2, batch, KEY_HEADS, past, HEAD_WIDTH), np.float32)
    mask = bert_inputs(batch, past + length)["attention_mask"]
    return {
        **bert_inputs(batch, length),
        "attention_mask": mask,
        "past_key": key,
        "past_value": value,
    }
