#include "doppio/benchmarks/benchmark_net/find_inputs.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/weight_rules.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/workspace/weights.h"

namespace doppio::benchmark_net {
namespace {

// What the operators take as data, and what an init net that makes all weights leaves unset.
std::vector<std::string> LikelyInputs(const Settings& settings, const NetDef& net,
                                      const NetDef& init) {
  const std::vector<std::string> data = internal::DataInputs(net);
  const std::vector<std::string> set = internal::WrittenBlobs(init);
  const bool sets_weights = !set.empty() && settings.weights.empty() && !settings.allow_incomplete;
  std::vector<std::string> inputs = internal::FreeInputs(net);
  std::erase_if(inputs, [&](const std::string& name) {
    return !internal::Contains(data, name) && (!sets_weights || internal::Contains(set, name));
  });
  const auto& listed = net.external_input();
  std::ranges::stable_sort(inputs, {}, [&](const std::string& name) {
    return std::ranges::find(listed, name) - listed.begin();
  });
  return inputs;
}

// The usual shape of an image, if the net starts with a convolution or a change of layout.
std::optional<std::string> ImageDims(const NetDef& net, const std::string& input) {
  const OperatorDef& op = net.op(0);
  if (op.input_size() == 0 || op.input(0) != input) return std::nullopt;
  if (op.type() != "Conv" && op.type() != "Conv2D" && op.type() != "NCHW2NHWC") return std::nullopt;
  return HasChannelsLast(op) ? "1,224,224,3" : "1,3,224,224";
}

}  // namespace

bool FindInputs(Settings& settings, const NetDef& net, const NetDef& init) {
  const size_t described =
      settings.input_files.empty() ? settings.input_dims.size() : settings.input_files.size();
  const bool is_alone = init.op_size() == 0 && settings.weights.empty();
  const bool named = !settings.inputs.empty();
  const std::vector<std::string> inputs =
      named ? settings.inputs : LikelyInputs(settings, net, init);
  if (is_alone && described == 0 && inputs.size() == 1) {
    if (const std::optional<std::string> dims = ImageDims(net, inputs[0])) {
      settings.inputs = inputs;
      settings.input_dims = {*dims};
      return true;
    }
  }
  if (named || (described == 0 && !settings.optimize.value_or(false))) return false;

  const std::string names = internal::Join(inputs, ",");
  const std::string hint =
      inputs.empty() ? "" : fmt::format("; the net seems to take --input {}", names);
  if (described > 0) {
    Require(inputs.size() == described,
            "--input_dims and --input_file need --input here, to name the blobs{}", hint);
  } else {
    // Of several blobs that have values, one may be a weight.
    Require(
        inputs.size() == 1,
        "--opt needs --input here: all else counts as a weight, and would be computed beforehand{}",
        hint);
  }
  // Their order decides which gets which shape.
  if (inputs.size() > 1 && !settings.is_sweep_point)
    fmt::print(stderr, "taking --input {}\n", internal::Printable(names));
  settings.inputs = inputs;
  return false;
}

std::vector<Input> InputsAsLoaded(const Settings& settings, const Workspace& workspace) {
  std::vector<Input> inputs;
  for (const std::string& name : settings.inputs) {
    Require(workspace.HasBlob(name),
            "the input '{}' has no value; give it --input_dims or --input_file", name);
    inputs.push_back({name, {workspace.PeekBlob(name)}});
  }
  return inputs;
}

}  // namespace doppio::benchmark_net
