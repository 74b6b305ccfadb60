#include "doppio/benchmarks/benchmark_net/nets.h"

#include <filesystem>
#include <fstream>

#include "doppio/base/files.h"
#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/advised_error.h"
#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/registry.h"
#include "doppio/workspace/weights.h"

namespace doppio::benchmark_net {
namespace {

using internal::Contains;
using internal::FilePolicy;

// A misspelt --input would otherwise leave the net running on the init net's stand-in.
void RequireInputsAreRead(const Settings& settings, const NetDef& net) {
  const std::vector<std::string> read = internal::FreeInputs(net);
  for (const std::string& input : settings.inputs) {
    if (Contains(read, input) || Contains(net.external_input(), input)) continue;
    const std::vector<std::string_view> known(read.begin(), read.end());
    std::string hint = internal::Suggestion(input, known);
    if (hint.empty() && !read.empty())
      hint = fmt::format("; the first that it reads is '{}'", read[0]);
    Fail("--input names '{}', which is not an input of the net{}", input, hint);
  }
}

void RequireFlagsSuitCaffe2(const Settings& settings, const NetDef& net) {
  for (const SweptDimension& swept : settings.sweep.dimensions) {
    Require(
        !swept.places.empty(),
        "a Caffe2 net names no dimensions; put '{0}' into its shapes, as in --input_dims 1,{0},64",
        swept.name);
  }
  Require(settings.sweep.batches.empty() || !settings.input_dims.empty(),
          "--sweep_batch needs --input_dims");
  RequireInputsAreRead(settings, net);
}

// The importer's error has a line for each reason.
Nets Imported(const std::function<OnnxModel()>& read) try {
  OnnxModel model = read();
  NetDef net = std::move(model.net);
  return {.main = std::move(net), .onnx = std::move(model)};
} catch (const Error& error) {
  const std::string message = error.what();
  const size_t end = message.find(":\n  ");
  if (end == std::string::npos) throw;
  throw AdvisedError(Error(message.substr(0, end + 1)), message.substr(end + 2));
}

// An ONNX model starts with its version, as an integer in field 1. No net starts like that, in
// binary or in text. So the first byte tells, even if the rest is damaged.
Nets ReadNetOrModel(const std::string& path) {
  constexpr char kOnnxStart = 8;
  std::error_code unused;
  const bool is_file = std::filesystem::is_regular_file(path, unused);  // A pipe is read only once.
  const auto read_onnx = [&] { return ReadOnnx(path); };
  if (is_file && std::ifstream(path).peek() == kOnnxStart) return Imported(read_onnx);
  const std::string bytes = internal::ReadFile(path, internal::kMaxMessageBytes);
  if (bytes.starts_with(kOnnxStart)) return Imported([&] { return ParseOnnx(bytes); });
  try {
    return {.main = ParseNet(bytes, path)};
  } catch (const Error&) {
    if (!is_file || !path.ends_with(".onnx")) throw;
    return Imported(read_onnx);  // It is neither, so the name chooses the error.
  }
}

}  // namespace

void ApplyFlags(const Settings& settings, NetDef& net) {
  if (settings.device) internal::PlaceOn(*settings.device, net);
  if (settings.allow_tf32) {
    Argument& arg = *net.add_arg();
    arg.set_name("allow_tf32");
    arg.set_i(1);
  }
  for (OperatorDef& op : *net.mutable_op()) {
    if (settings.engine) op.set_engine(*settings.engine);
    if (settings.algo) internal::ResetArgument(op, "algo").set_s(*settings.algo);
  }
}

void Configure(const Settings& settings, Workspace& workspace) {
  if (settings.device) internal::RequireAvailable(*settings.device);
  workspace.SetThreads(settings.threads);
  workspace.SetSeed(settings.seed);
  FilePolicy& files = internal::EnvironmentOf(workspace).files;
  files.allows_outside = [places = settings.writable_places](const std::string& file,
                                                             FilePolicy::Use use) {
    return use == FilePolicy::Use::kRead ||
           std::any_of(places.begin(), places.end(), [&](const std::string& place) {
             return !place.empty() && internal::IsWithin(file, place);
           });
  };
  files.remedy = "--allow_writes FOLDER lets a net with absolute_path: 1 write there";
}

void ApplyWeights(const Settings& settings, const NetDef& net, Workspace& workspace) {
  if (settings.weights.empty()) return;
  LoadWeights(settings.weights, net, workspace, {settings.inputs, settings.allow_incomplete});
}

void RunInitNet(const NetDef& init, Workspace& workspace) try {
  workspace.RunNetOnce(init);
} catch (const Error& error) {
  Fail("in the init net, {}", error.what());
}

Nets LoadNets(const Settings& settings) {
  Nets nets = ReadNetOrModel(settings.net);
  Require(nets.main.op_size() > 0, "{} has no operators", settings.net);
  // Exporters give every graph the same name.
  if (nets.main.name().empty() || nets.onnx)
    nets.main.set_name(std::filesystem::path(settings.net).stem().string());
  if (!nets.onnx) RequireFlagsSuitCaffe2(settings, nets.main);

  for (const Argument& arg : nets.main.arg()) {
    if (arg.name() == "init_net") nets.init = arg.n();
  }
  if (!settings.init_net.empty()) nets.init = ReadNet(settings.init_net);
  internal::RefuseMissingOperators({&nets.init, &nets.main}, internal::GlobalRegistry());
  ApplyFlags(settings, nets.init);
  ApplyFlags(settings, nets.main);
  return nets;
}

std::vector<std::string> OutputsOf(const NetDef& net, const Settings& settings) {
  std::vector<std::string> outputs;
  const auto add = [&](const std::string& name) {
    if (name != "*" && !Contains(outputs, name)) outputs.push_back(name);
  };
  std::for_each(net.external_output().begin(), net.external_output().end(), add);
  std::for_each(settings.outputs.begin(), settings.outputs.end(), add);
  return outputs.empty() ? internal::UnreadOutputs(net) : outputs;
}

void AddBackwardPass(NetDef& net, const Settings& settings, Workspace& workspace,
                     std::mt19937_64& random) {
  workspace.CreateNet(net, /*overwrite=*/true);  // Reports a missing input, as inference would not.
  const std::map<std::string, TensorSpec> specs = workspace.InferShapes(net);

  // --output may name gradients, which are there to be written and not to be seeded.
  Settings forward = settings;
  std::erase_if(forward.outputs, [&](const std::string& name) { return !workspace.HasBlob(name); });

  std::vector<GradientSeed> seeds;
  for (const std::string& output : OutputsOf(net, forward)) {
    const auto spec = specs.find(output);
    Require(spec != specs.end(), "--backward needs the shape of '{}', which only a run would give",
            output);
    if (spec->second.dtype != DType::kFloat32 && spec->second.dtype != DType::kFloat64) continue;
    std::string gradient = output + "_grad";
    while (workspace.HasBlob(gradient)) gradient += "_seed";
    workspace.FeedBlob(gradient, RandomTensor(spec->second, random));
    seeds.emplace_back(output, gradient);
  }
  Require(!seeds.empty(), "--backward found no float output to start from");
  AddGradientOperators(net, seeds);
}

std::string InputAdvice(const NetDef& net, int op, const std::vector<std::string>& fed,
                        const Workspace& workspace) {
  if (op >= net.op_size()) return "";
  const std::vector<std::string> free = internal::FreeInputs(net);
  for (const std::string& blob : net.op(op).input()) {
    if (!Contains(free, blob) || Contains(fed, blob)) continue;
    const bool missing = !workspace.HasBlob(blob);
    // Exporters fill the data with a single zero, so that the net can be created.
    if (!missing &&
        (blob != net.op(op).input(0) || workspace.PeekBlob(blob).shape().elements() > 1))
      continue;
    return fmt::format(
        "'{0}' {1}. Give its shape with --input {0} --input_dims N,C,H,W, or its values with "
        "--input_file{2}.",
        blob, missing ? "has to come from outside the net" : "is only a placeholder",
        missing && blob != net.op(op).input(0) ? "; weights come from --init_net or --weights, and "
                                                 "--allow_incomplete makes up a layer's"
                                               : "");
  }
  return "";
}

}  // namespace doppio::benchmark_net
