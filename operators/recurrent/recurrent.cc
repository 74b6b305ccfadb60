#include "doppio/operators/recurrent/recurrent.h"

namespace doppio::ops {
namespace {

struct NamedGateFunction {
  std::string_view name;
  GateFunction with_defaults;
  int parameters;  // 1 for alpha, and 2 for beta too.
};

constexpr std::array<NamedGateFunction, 11> kGateFunctions = {
    {{"Sigmoid", {GateFunction::kSigmoid}, 0},
     {"Tanh", {GateFunction::kTanh}, 0},
     {"Relu", {GateFunction::kRelu}, 0},
     {"Affine", {GateFunction::kAffine, 1, 0}, 2},
     {"LeakyRelu", {GateFunction::kLeakyRelu, 0.01F}, 1},
     {"ThresholdedRelu", {GateFunction::kThresholdedRelu, 1}, 1},
     {"ScaledTanh", {GateFunction::kScaledTanh, 1, 1}, 2},
     {"HardSigmoid", {GateFunction::kHardSigmoid, 0.2F, 0.5F}, 2},
     {"Elu", {GateFunction::kElu, 1}, 1},
     {"Softsign", {GateFunction::kSoftsign}, 0},
     {"Softplus", {GateFunction::kSoftplus}, 0}}};

const NamedGateFunction& FindGateFunction(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedGateFunction& function : kGateFunctions) {
    if (std::ranges::equal(function.name, name, {}, lower, lower)) return function;
  }
  Fail("there is no activation {}", name);
}

template <class T>
std::span<const T> ListedValues(const Literal& list) {
  if (list == nullptr || list->shape().elements() == 0) return {};
  return list->values<T>();
}

void SetGateFunctions(const RecurrentLayer& op, Recurrence& layer) {
  const bool plain = op.cell == RecurrentCell::kPlain;
  const int64_t each = plain ? 1 : layer.gates() - 1;
  const std::span<const std::string> names = ListedValues<std::string>(op.activations);
  // ONNX's default for an RNN lists two, even for one direction.
  Require(
      names.empty() || std::ssize(names) == each * layer.directions || (plain && names.size() == 2),
      "there are {} activations, but must be {}", names.size(), each * layer.directions);
  Require(op.clip.value_or(1) > 0, "clip must be positive");
  std::span<const float> alphas = ListedValues<float>(op.activation_alpha);
  std::span<const float> betas = ListedValues<float>(op.activation_beta);
  const auto take = [](std::span<const float>& rest, float& parameter) {
    if (rest.empty()) return;
    parameter = rest.front();
    rest = rest.subspan(1);
  };
  for (int64_t i = 0; i < each * layer.directions; ++i) {
    const std::string_view usual = !plain && i % each == 0 ? "Sigmoid" : "Tanh";
    const NamedGateFunction& named = FindGateFunction(names.empty() ? usual : names[i]);
    GateFunction& function = layer.functions[i / each][i % each] = named.with_defaults;
    if (named.parameters >= 1) take(alphas, function.alpha);
    if (named.parameters == 2) take(betas, function.beta);
    // The third function is that of an LSTM's cell state, which is no gate.
    if (op.clip && i % each < 2) function.clip = *op.clip;
  }
}

}  // namespace

void RecurrentLayer::Describe(Schema& op) {
  const bool lstm = cell == RecurrentCell::kLstm;
  op.Input("X", kFloat32, "[steps, batch, features].");
  op.Input("W", kFloat32, "[directions, gates * units, features].");
  op.Input("R", kFloat32, "[directions, gates * units, units].");
  op.OptionalInput("B", kFloat32, "[directions, 2 * gates * units]: the biases of W, then of R.");
  op.OptionalInput("sequence_lens", TypeList<int32_t>(), "[batch]. Y is 0 after a sequence's end.");
  op.OptionalInput("initial_h", kFloat32, "[directions, batch, units]; 0 if absent.");
  if (lstm) {
    op.OptionalInput("initial_c", kFloat32, "The same, for the cell state.");
    op.OptionalInput("P", kFloat32, "[directions, 3 * units]: peepholes of the first 3 gates.");
  }
  op.Output("Y", "[steps, directions, batch, units].");
  op.OptionalOutput("Y_h", "The last hidden state, shaped like initial_h; 0 for no steps.");
  if (lstm) op.OptionalOutput("Y_c", "The last cell state.");
  op.Arg("direction", direction, "The order of the steps.")
      .OneOf({"forward", "reverse", "bidirectional"});
  op.Arg("hidden_size", hidden_size, "The units, which must agree with R.");
  op.Arg("layout", layout, "Whether the batch is the first axis of X, Y and the states.");
  op.Arg("clip", clip, "Bounds the size of each gate's sum.");
  op.Arg("activations", activations,
         "For each direction, ONNX's names of the functions in place of Sigmoid and Tanh.");
  op.Arg("activation_alpha", activation_alpha, "One for each of those that takes an alpha.");
  op.Arg("activation_beta", activation_beta, "One for each that takes a beta.");
  if (lstm) op.Arg("input_forget", input_forget, "Makes the forget gate 1 - the input gate.");
  if (cell == RecurrentCell::kGru) {
    op.Arg("linear_before_reset", linear_before_reset,
           "Applies the reset gate after the product with R and its bias, as PyTorch does.");
  }
}

Recurrence RecurrentLayer::Infer(Specs& io) const {
  const InputSpec x = io.input(Recurrence::kX);
  const InputSpec r = io.input(Recurrence::kR);
  Require(x.shape.rank() == 3 && r.shape.rank() == 3, "X {} and R {} must have 3 dimensions", x, r);
  Require(x.shape[2] > 0 && r.shape[2] > 0, "X {} must have features, and R {} units", x, r);
  Recurrence layer = {.cell = cell,
                      .steps = x.shape[layout ? 1 : 0],
                      .batch = x.shape[layout ? 0 : 1],
                      .features = x.shape[2],
                      .units = r.shape[2],
                      .directions = direction == "bidirectional" ? 2 : 1,
                      .reverse = direction == "reverse",
                      .batch_first = layout,
                      .input_forget = input_forget,
                      .linear_before_reset = linear_before_reset};
  const int64_t units = layer.units;
  const int64_t directions = layer.directions;
  Require(hidden_size.value_or(units) == units, "hidden_size is {}, but R is {}",
          hidden_size.value_or(units), r);
  const int64_t sums = Shape{layer.gates(), units}.elements();
  const Shape state =
      layout ? Shape{layer.batch, directions, units} : Shape{directions, layer.batch, units};
  const std::array<Shape, Recurrence::kInputs> shapes = {x.shape,
                                                         {directions, sums, layer.features},
                                                         {directions, sums, units},
                                                         {directions, 2 * sums},
                                                         {layer.batch},
                                                         state,
                                                         state,
                                                         {directions, 3 * units}};
  for (int i = 0; i < io.input_count(); ++i) {
    const InputSpec input = io.input(i);
    layer.has[i] = i <= Recurrence::kR || input.shape.elements() > 0;
    if (layer.has[i]) RequireSpec(input, {input.dtype, shapes[i]});
  }
  SetGateFunctions(*this, layer);
  io.SetOutput(Recurrence::kY, DType::kFloat32,
               layout ? Shape{layer.batch, layer.steps, directions, units}
                      : Shape{layer.steps}.Append(state));
  io.SetOutput(Recurrence::kFinalH, DType::kFloat32, state);
  io.SetOutput(Recurrence::kFinalC, DType::kFloat32, state);
  return layer;
}

// Only the products count.
double RecurrentLayer::Flops(const Recurrence& layer) {
  return 2 * static_cast<double>(layer.steps * layer.batch * layer.directions) *
         static_cast<double>(layer.gates() * layer.units) *
         static_cast<double>(layer.features + layer.units);
}

}  // namespace doppio::ops
