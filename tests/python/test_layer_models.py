"""schema, layer_model_helper and the nets that are made of it."""

import numpy as np
import pytest

import doppio
from doppio import core, layer_model_instantiator, schema, workspace
from doppio.layer_model_helper import LayerModelHelper
from doppio.layers.tags import Tags


def example_schema():
    return schema.Struct(
        ("dense", schema.Scalar((np.float32, (2,)))),
        ("user:clicks", schema.Map(np.int64, np.float32)),
        ("user:age", np.int32),
    )


def test_columns_have_the_names_of_caffe2():
    record = example_schema()
    clicks = [f"user:clicks:{name}" for name in ("lengths", "values:keys", "values:values")]
    assert record.field_names() == ["dense", *clicks, "user:age"]
    assert record.user.clicks.keys is record["user:clicks:values:keys"]
    assert "user:clicks" in record
    assert "user:click" not in record
    assert record[["dense"]] + record[["user"]] == record
    assert not record.has_blobs()
    with pytest.raises(ValueError, match="twice"):
        schema.Struct(("a", np.int32), ("a", np.int32))


def test_a_record_is_fed_with_its_types_and_fetched():
    record = schema.NewRecord(core.Net("net"), example_schema())
    values = [[[1, 2]], [2], [7, 8], [0.5, 1], [30]]
    schema.FeedRecord(record, values)
    assert workspace.FetchBlob("dense").dtype == np.float32
    assert [array.tolist() for array in schema.FetchRecord(record).field_blobs()] == values
    with pytest.raises(doppio.Error, match=r"rows are \(3,\), not \(2,\)"):
        schema.FeedRecord(record.dense, [[[1, 2, 3]]])


def test_tags_choose_the_nets_of_a_layer():
    model = LayerModelHelper("model", example_schema(), schema.Struct())
    x = model.Relu(model.input_feature_schema.dense, 1)
    with Tags(Tags.TRAIN_ONLY):
        model.Scale(x, x, scale=10.0)
    y = model.Add([x, x], ["y"], tags="last").y
    schema.FeedRecord(model.input_feature_schema.dense, [[[-1, 2]]])

    _, train = layer_model_instantiator.generate_training_nets_forward_only(model)
    for net, expected in ((train, 40), (layer_model_instantiator.generate_predict_net(model), 4)):
        workspace.RunNetOnce(net)
        assert workspace.FetchBlob(y()).tolist() == [[0, expected]]
    last = layer_model_instantiator.generate_eval_net(model, include_tags=["last"])
    assert [op.output for op in last.Proto().op] == [["Add/y"]]
    with pytest.raises(AttributeError, match=r"LayerModelHelper\.FC"):
        model.FC(x, 10)
