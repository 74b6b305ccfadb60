import numpy as np
import pytest

from doppio import optimizer, workspace
from doppio.models.seq2seq import seq2seq_util as util
from doppio.models.seq2seq.beam_search import BeamSearchForwardOnly
from doppio.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper


def test_rare_words_are_unknown(tmp_path):
    (tmp_path / "corpus").write_text("b a c\na b\n")
    vocab = util.gen_vocab(tmp_path / "corpus", 1)
    assert util.get_numberized_sentence(" a c b <EOS>\n", vocab) == [5, util.UNK_ID, 4, util.EOS_ID]


def test_parameters_that_are_only_saved():
    model = Seq2SeqModelHelper()
    model.AddParam("step", init_value=0, trainable=False)
    model.AddParam("w", init=("XavierFill", {"shape": [2]}))
    assert (model.params, model.GetAllParams()) == (["w"], ["w", "step"])


@pytest.mark.parametrize("attention", ["none", "regular", "dot"])
def test_it_learns_to_copy(attention):
    model, vocab, layers = Seq2SeqModelHelper(), 6, [{"num_units": 12}]
    table = util.build_embeddings(model, vocab, 8, "table", freeze_embeddings=False)
    tokens = "lengths", vocab, table, 8
    options = {"encoder_layer_configs": layers, "use_bidirectional_encoder": True}
    encoded = util.build_embedding_encoder(
        model, options, 1, "source", *tokens, attention != "none"
    )
    decoded = util.build_embedding_decoder(
        model, layers, "go", "lengths", "lengths", *encoded, *tokens[1:], attention, False
    )
    logits = util.output_projection(model, *decoded, vocab, None)
    model.AddGradientOperators([model.net.SoftmaxWithLoss([logits, "labels"], ["p", "loss"])[1]])
    optimizer.build_adam(model, 0.05)

    source = np.int32([[2, 3, 4, 5], [4, 2, 5, 5]])
    go, lengths = np.full_like(source, util.GO_ID), np.int32([2] * 4)
    for name, value in {"source": source, "go": go, "lengths": lengths}.items():
        workspace.FeedBlob(name, value)
    workspace.FeedBlob("labels", source.ravel())
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 100)
    assert workspace.FetchBlob("p").argmax(1).tolist() == source.ravel().tolist()


@pytest.mark.parametrize("penalty", [None, -2.0])
def test_beam_search(penalty):
    """The decoder's state is the sum of the tokens' rows of a table, and is also their scores."""
    size, steps, random = 3, 5, np.random.default_rng(1)
    table, rewards = random.uniform(-1, 0, (7, 7)), random.uniform(0, 1, 7)
    rewards[util.EOS_ID] = 1
    model = Seq2SeqModelHelper()
    search = BeamSearchForwardOnly(size, model, util.EOS_ID, post_eos_penalty=penalty)
    step = search.get_step_model().net
    state = step.Add([step.Gather(["table", search.get_previous_tokens()], "row"), "before"], "sum")
    scores = step.Squeeze(state, "log_probs", dims=[0])
    link = search.LinkConfig
    config = search.StateConfig("start", link("before", 0, 1), link(state, 1, 1))
    outputs = search.apply("source", "steps", scores, scores, [config], [], word_rewards="rewards")
    for name, value in {"table": table, "rewards": rewards, "start": [0] * 7}.items():
        workspace.FeedBlob(name, np.float32(value))
    workspace.FeedBlob("source", np.zeros((7, 1), np.int32))
    workspace.FeedBlob("steps", np.int64([steps]))
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    tokens, parents, totals, attention = workspace.FetchBlobs(outputs)

    beam = [(0, util.GO_ID, 0, np.zeros(7))]
    for t in range(1, steps + 1):
        candidates = []
        for i, (total, last, _, before) in enumerate(beam):
            row = before + table[last]
            base = total + ((penalty or 0) if last == util.EOS_ID else 0)
            candidates += [(base + row[k] + rewards[k], k, i, row) for k in np.argsort(-row)[:size]]
        beam = sorted(candidates, key=lambda candidate: -candidate[0])[:size]
        for actual, expected in zip((totals, tokens, parents, attention), zip(*beam)):
            np.testing.assert_allclose(actual[t].ravel(), np.ravel(expected), atol=1e-5)
