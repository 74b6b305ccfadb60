// LSTMUnit and GRUUnit, alone and in a step net.
#include <cmath>

#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/gradients.h"

namespace doppio::test {
namespace {

double UnitSigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// The inputs are the states, the gates, perhaps the lengths, and the timestep.
Arrays PlainUnit(const Arrays& in, size_t states, bool drop_states) {
  Arrays out(in.begin(), in.begin() + static_cast<int>(states));
  ForEachIndex(in[0].shape, [&](const Index& i) {
    const auto gate = [&](int64_t g) { return in[states][{0, i[1], g * in[0].shape[2] + i[2]}]; };
    if (in.size() == states + 3 && in.back().values[0] >= in[states + 1].values[i[1]]) {
      for (Array& state : out) state[i] = drop_states ? 0 : state[i];
    } else if (states == 2) {
      out[1][i] = UnitSigmoid(gate(1) + 0.5) * in[1][i] + UnitSigmoid(gate(0)) * std::tanh(gate(3));
      out[0][i] = UnitSigmoid(gate(2)) * std::tanh(out[1][i]);
    } else {
      out[0][i] = UnitSigmoid(gate(1)) * in[0][i] + UnitSigmoid(-gate(1)) * std::tanh(gate(2));
    }
  });
  return out;
}

TEST(RecurrentUnits, FollowTheirEquations) {
  Random random;
  for (const Shape& shape : {Shape{1, 5, 19}, Shape{1, 0, 3}, Shape{1, 2, 0}, Shape{1, 33, 131}}) {
    for (const int states : {1, 2}) {
      for (const std::string args : {"", " drop_states=1", " sequence_lengths=0"}) {
        Arrays inputs;
        for (int i = 0; i < states; ++i) inputs.push_back(random.Values(shape));
        inputs.push_back(random.Values(shape.With(2, (states + 2) * shape[2])));
        if (!args.ends_with("0")) inputs.push_back(random.Below(6, {shape[1]}));
        inputs.push_back(Array({1}, {2}, DType::kInt32));
        CheckBoth({(states == 2 ? "LSTMUnit forget_bias=0.5" : "GRUUnit") + args, inputs,
                   [&](const Arrays& in) { return PlainUnit(in, states, args.ends_with("1")); }});
      }
    }
  }
}

TEST(RecurrentUnits, SaturateAndKeepNaN) {
  const double nan = std::nan("");
  const Arrays inputs = {Array({1, 1, 3}, {1, 2, 3}),
                         Array({1, 1, 9}, {nan, 0, 0, HUGE_VAL, -1e30, nan, 0, -HUGE_VAL, 0}),
                         Array({1}, DType::kInt32)};
  CheckForward({"GRUUnit sequence_lengths=0", inputs,
                [](const Arrays& in) { return PlainUnit(in, 1, false); }});
  const TensorSpec one = {DType::kInt32, {1}};
  EXPECT_TRUE(
      Rejects("GRUUnit H,G,L,T -> Y", {F32({1, 2, 1}), F32({1, 2, 3}), one, one}, {"2 sequences"}));
}

// Two layers of 17 units, so that the product between them is a stage of its own.
TEST(RecurrentUnits, TrainInAStepNetThatTheProfileShows) {
  constexpr int64_t kSteps = 3;
  const std::vector<std::string> step = {
      "FC h,W -> a axis=2", "Sum a,x -> a", "GRUUnit h,a,t -> h1 sequence_lengths=0",
      "FC h1,W -> i axis=2", "GRUUnit g,i,t -> g1 sequence_lengths=0"};
  OperatorDef op =
      Op("RecurrentNetwork X,H,W -> Y,saved timestep=t initial_recurrent_state_ids=[1,1] "
         "link_offset=[0,0,1,0,1] alias_src=gs alias_dst=Y alias_offset=[-1] param=[2] "
         "outputs_with_grads=[0]");
  const auto add = [&](const std::string& name, const std::vector<std::string>& strings) {
    Argument& arg = *op.add_arg();
    arg.set_name(name);
    arg.mutable_strings()->Add(strings.begin(), strings.end());
    return &arg;
  };
  add("recurrent_states", {"hs", "gs"});
  add("link_internal", {"x", "h", "h1", "g", "g1"});
  add("link_external", {"X", "hs", "hs", "gs", "gs"});
  *add("step_net", {})->mutable_n() = Net(step);
  NetDef net = Net({});
  *net.add_op() = op;

  NetDef plain = Net({"Split X -> x0,x1,x2 axis=0", "Copy H -> h0", "Copy H -> g0",
                      "ConstantFill -> t shape=[1] dtype=2"});
  for (int64_t t = 0; t < kSteps; ++t) {
    for (const char* line :
         {"FC h{0},W -> a{0} axis=2", "Sum a{0},x{0} -> a{0}",
          "GRUUnit h{0},a{0},t -> h{1} sequence_lengths=0", "FC h{1},W -> i{0} axis=2",
          "GRUUnit g{0},i{0},t -> g{1} sequence_lengths=0"})
      *plain.add_op() = Op(fmt::format(fmt::runtime(line), t, t + 1));
  }

  Random random;
  Workspace workspace;
  workspace.FeedBlob("X", random.Values({kSteps, 2, 51}).ToTensor());
  workspace.FeedBlob("H", random.Values({1, 2, 17}).ToTensor());
  workspace.FeedBlob("W", random.Values({51, 17}).ToTensor());
  const GradientMap plain_gradients = AddGradientOperators(plain, {"g3"});
  workspace.RunNetOnce(plain);
  std::map<std::string, Array> expected;
  for (const char* input : {"X", "H", "W"})
    expected.emplace(input, Array(workspace.FetchBlob(plain_gradients.at(input))));
  const GradientMap gradients = AddGradientOperators(net, {"Y"});
  workspace.CreateNet(net);
  const Profile profile = ProfileFromJson(
      ToJson(workspace.BenchmarkNet("net", {.warmup = 0, .iterations = 2, .roofline = false})));
  ExpectNear(workspace.FetchBlob("Y"), Array(workspace.FetchBlob("g3")), 1e-4);
  for (const auto& [input, gradient] : expected)
    ExpectNear(workspace.FetchBlob(gradients.at(input)), gradient, 1e-4);

  std::vector<std::string> rows;
  for (const OperatorProfile& inner : profile.operators[0].nested)
    rows.push_back(fmt::format("{} {}", inner.type, inner.calls));
  EXPECT_EQ(rows, (std::vector<std::string>{"FC+Sum 3", "GRUUnit 3", "FC 1", "GRUUnit 3"}));
  EXPECT_EQ(profile.operators[0].flops, kSteps * 2 * (2 * 2 * 17 * 51 + 51 + 2 * 6 * 17));
  EXPECT_NE(ToText(profile).find("FC+Sum"), std::string::npos);
}

}  // namespace
}  // namespace doppio::test
