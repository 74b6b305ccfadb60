"""Changes models at random. Unlike changed bytes, most of the results still parse."""

import contextlib
import random

import numpy as np
import onnx

import doppio
from doppio import workspace

INTEGERS = [0, 1, -1, 2, -2, 3, 5, 16, 17, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e30, np.inf, np.nan]


def _fields(message):
    """Each field that is set and is no message, at any depth, with the message that has it."""
    for field, value in message.ListFields():
        if field.message_type is None:
            yield message, field
            continue
        for inner in value if hasattr(value, "add") else [value]:
            yield from _fields(inner)


def _other_value(field, names, chance):
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        name = chance.choice(names)
        return name if field.type == field.TYPE_STRING else name.encode()
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return chance.choice(FLOATS)
    return chance.choice(INTEGERS) if field.type == field.TYPE_INT64 else chance.randrange(1, 12)


def _change_field(proto, chance):
    fields = list(_fields(proto))
    of_attributes = [pair for pair in fields if pair[1].name in ("i", "ints", "f", "floats")]
    message, field = chance.choice(chance.choice([fields, of_attributes or fields]))
    names = ["", *(name for n in proto.graph.node for name in (*n.input, *n.output))]
    old, new = getattr(message, field.name), _other_value(field, names, chance)
    if not hasattr(old, "append"):
        with contextlib.suppress(ValueError):  # No member of an enum.
            setattr(message, field.name, new)
    else:
        start = chance.randrange(len(old))
        values = list(old)
        values[start : start + 1] = chance.choice([[new], [new], [], [values[start], new]])
        del old[:]
        old.extend(values)


def _changed_array(array, chance):
    if array.dtype.kind in "if" and array.size and chance.random() < 0.6:
        array = array.copy()
        value = np.array(chance.choice(INTEGERS if array.dtype.kind == "i" else FLOATS))
        with np.errstate(all="ignore"):
            array.flat[chance.randrange(array.size)] = value.astype(array.dtype)
        return array
    shape = list(array.shape)
    start = chance.randrange(len(shape) + 1)
    shape[start : start + 1] = chance.choice([[], [0], [1], [2], [7], [1, 1]])
    return np.resize(array, shape)


def mutated(original, arrays, seed):
    """Returns the bytes of a model, and its inputs."""
    chance = random.Random(seed)
    proto = onnx.ModelProto.FromString(original.SerializeToString())
    feeds = {port.name: np.asarray(array) for port, array in zip(proto.graph.input, arrays)}
    for port in proto.graph.input:
        port.type.tensor_type.ClearField("shape")
    for _ in range(chance.randint(1, 2)):
        if feeds and chance.random() < 0.5:
            name = chance.choice(sorted(feeds))
            feeds[name] = _changed_array(feeds[name], chance)
        else:
            _change_field(proto, chance)
    # A translation takes another way for a constant than for an input.
    for port in list(proto.graph.input):
        if port.name in feeds and chance.random() < 0.3:
            tensor = onnx.numpy_helper.from_array(feeds.pop(port.name), port.name)
            proto.graph.initializer.append(tensor)
            proto.graph.input.remove(port)
    content = bytearray(proto.SerializeToString())
    if chance.random() < 0.1:
        content[chance.randrange(len(content))] = chance.randrange(256)
    return bytes(content), feeds


def runs(content, feeds):
    """False if the model is refused. Anything but a result or a refusal is a fault."""
    limit = doppio.set_memory_limit(64 << 20)
    try:
        workspace.Predictor.from_onnx(content).run(feeds)
    except doppio.Error:
        return False
    finally:
        doppio.set_memory_limit(limit)
    return True
