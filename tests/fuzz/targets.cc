#include "doppio/tests/fuzz/targets.h"

#include <fstream>
#include <random>

#include "doppio/base/files.h"
#include "doppio/base/log.h"
#include "doppio/base/stopwatch.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/tensor/npy.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/fuzz/data_targets.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/onnx_models.h"
#include "doppio/workspace/blob_files.h"
#include "doppio/workspace/checkpoint.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/workspace.h"

namespace doppio::test {
namespace {

using Files = std::vector<std::string>;

const Folder& ScratchFolder() {
  static const Folder folder;
  return folder;
}

template <class Action>
void Attempt(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    // A refusal is as good an outcome as a result.
  }
}

// A While may never end, and nobody may fill a queue.
std::function<bool()> AfterASecond() {
  return [watch = internal::Stopwatch()] { return watch.Elapsed() > 1000; };
}

Workspace Initialised(const NetDef& init_net) {
  Workspace workspace;
  workspace.SetThreads(1);
  workspace.SetRootFolder(ScratchFolder().path());
  workspace.SetCancelCallback(AfterASecond());
  workspace.RunNetOnce(init_net);
  return workspace;
}

bool NamesAFile(const NetDef& net) {
  const std::string bytes = net.SerializeAsString();
  return bytes.find("Load") != std::string::npos || bytes.find("db") != std::string::npos;
}

void RunEveryWay(NetDef net) {
  NetDef init_net;
  for (const Argument& arg : net.arg()) {
    if (arg.name() == "init_net") init_net = arg.n();
  }
  Workspace workspace = Initialised(init_net);
  Attempt([&] { workspace.InferShapes(net); });
  // A Predictor's root folder is the current one.
  if (!NamesAFile(net)) {
    Attempt([&] {
      Predictor predictor(init_net, net);
      predictor.SetThreads(1);
      predictor.SetCancelCallback(AfterASecond());
      predictor.RunByName({{"x", workspace.FetchBlob("x")}});
    });
  }
  workspace.RunNetOnce(net);

  const std::vector<std::string> outputs = internal::OutputsOf(net);
  if (outputs.empty()) return;
  Attempt([&] {
    AddGradientOperators(net, {outputs[0]});
    Initialised(init_net).RunNetOnce(net);
  });
}

void ReadAsNet(std::string_view bytes) { RunEveryWay(ParseNet(bytes)); }

void ReadAsChoices(std::string_view bytes) {
  const NetDef net = NetFromChoices(bytes);
  if (std::getenv("DOPPIO_FUZZ_PRINT") != nullptr) std::fputs(ToText(net).c_str(), stdout);
  std::fflush(stdout);
  RunEveryWay(net);
}

// The memory limit refuses a model that is not small, and a loop is stopped.
void ReadAsOnnx(std::string_view bytes) {
  constexpr int kMaxSteps = 10'000;
  Predictor predictor(ParseOnnx(bytes));
  predictor.SetThreads(1);
  predictor.SetCancelCallback([steps = 0]() mutable { return ++steps > kMaxSteps; });
  for (const int64_t free_size : {2, 1}) {
    std::vector<Tensor> inputs;
    for (const ValueInfo& input : predictor.inputs()) {
      std::vector<int64_t> dims;
      for (const auto& [size, name] : input.shape.value_or(std::vector<ValueInfo::Dimension>(1)))
        dims.push_back(size.value_or(free_size));
      inputs.emplace_back(input.dtype, Shape(dims));
    }
    predictor.Run(std::move(inputs));
  }
}

void ReadAsTensors(std::string_view bytes) {
  for (const Tensor& tensor : internal::ParseTensors(bytes)) {
    if (internal::TensorFromProto(internal::TensorToProto(tensor)).spec() != tensor.spec())
      throw std::logic_error("a tensor does not read back");
  }
}

void ReadAsNpy(std::string_view bytes) {
  const Tensor tensor = internal::TensorFromNpy(bytes);
  if (internal::TensorFromNpy(internal::TensorToNpy(tensor)) != tensor)
    throw std::logic_error("an array does not read back");
}

std::string AsFile(std::string_view bytes) {
  std::string path = ScratchFolder() / "input";
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void ReadAsCheckpoint(std::string_view bytes) {
  for (const auto& [name, tensor] : ReadCheckpoint(AsFile(bytes)).sparse) tensor.ToDense();
}

void ReadAsMinidb(std::string_view bytes) {
  internal::ReadBlobRecords(*internal::OpenDatabase(AsFile(bytes)),
                            [](const std::string&) { return true; });
}

void ReadAsProfile(std::string_view bytes) {
  Profile profile = ProfileFromJson(bytes);
  Attempt([&] { profile.comparison = Compare(profile, profile); });
  ToText(profile);
  ToCsv(profile);
  ToTrace(profile);
  ToHtml(profile);
}

Files ChoiceSeeds() {
  std::mt19937 bits(1);
  Files seeds(1000, std::string(200, 0));
  for (std::string& seed : seeds) std::ranges::generate(seed, std::ref(bits));
  return seeds;
}

Files NetSeeds() {
  Files seeds = ChoiceSeeds();
  seeds.resize(300);
  for (size_t i = 0; i < seeds.size(); ++i) {
    const NetDef net = NetFromChoices(seeds[i]);
    seeds[i] = i % 2 == 0 ? ToText(net) : net.SerializeAsString();
  }
  return seeds;
}

// For the structure of a model. scripts/fuzz adds the onnx package's tests of each operator.
Files OnnxSeeds() {
  namespace wire = onnx::wire;
  wire::Model model = OnnxModelOf({"Conv x,w -> c pads=1,1,0,0", "Gather c,indices -> g axis=1",
                                   "MatMul g,w -> m", "Softmax m -> y axis=-1"});
  Files seeds = {model.SerializeAsString()};

  model = OnnxModelOf({"Twice x -> t", "Twice t -> y"});
  wire::Function& function = *model.add_functions();
  function.set_name("Twice");
  function.add_inputs("a");
  function.add_outputs("b");
  *function.mutable_opsets() = model.opsets();
  AddOnnxNodes({"Add a,a -> b"}, *function.mutable_nodes());
  seeds.push_back(model.SerializeAsString());

  model = OnnxModelOf({"If yes -> y"});
  for (const char* name : {"then_branch", "else_branch"}) {
    wire::Attribute& branch = *model.mutable_graph()->mutable_nodes(0)->add_attributes();
    branch.set_name(name);
    branch.set_kind(wire::Attribute::GRAPH);
    AddOnnxNodes({"Mul x,w -> z"}, *branch.mutable_graph()->mutable_nodes());
    branch.mutable_graph()->add_outputs()->set_name("z");
  }
  seeds.push_back(model.SerializeAsString());

  model = OnnxModelOf({"Identity sparse -> y"});
  wire::SparseTensor& sparse = *model.mutable_graph()->add_sparse_initializers();
  sparse.add_dims(3);
  *sparse.mutable_values() = *sparse.mutable_indices() = model.graph().initializers(1);
  sparse.mutable_values()->set_name("sparse");
  seeds.push_back(model.SerializeAsString());
  return seeds;
}

std::map<std::string, Tensor> SampleTensors() {
  return {{"floats", Tensor::Of<float>({2, 3}, {0, 1, 0, -2, 0, 3})},
          {"halves", Tensor(DType::kFloat16, {3})},
          {"flags", Tensor::Of<bool>({2}, {true, false})},
          {"longs", Tensor::Of<int64_t>({}, {-7})},
          {"none", Tensor(DType::kUInt8, {2, 0})}};
}

Files TensorSeeds() {
  Files seeds;
  for (const auto& [name, tensor] : SampleTensors()) {
    BlobProto blob;
    blob.set_type("Tensor");
    TensorProtos list;
    *list.add_protos() = *blob.mutable_tensor() = internal::TensorToProto(tensor);
    seeds.insert(seeds.end(), {blob.SerializeAsString(), list.SerializeAsString(), ToText(list)});
  }
  return seeds;
}

Files NpySeeds() {
  Files seeds;
  for (const auto& [name, tensor] : SampleTensors()) seeds.push_back(internal::TensorToNpy(tensor));
  return seeds;
}

Files SafetensorsSeeds() {
  const std::map<std::string, Tensor> dense = SampleTensors();
  const std::string path = ScratchFolder() / "seed";
  Files seeds;
  for (const Checkpoint& checkpoint :
       {Checkpoint{dense},
        Checkpoint{{}, {{"a.weight", BitmaskTensor::FromDense(dense.at("floats"))}}}}) {
    WriteCheckpoint(path, checkpoint);
    seeds.push_back(internal::ReadFile(path));
  }
  return seeds;
}

Files MinidbSeeds() {
  const std::string path = ScratchFolder() / "seed";
  Files seeds;
  for (const auto& [name, tensor] : SampleTensors()) {
    internal::WriteBlobsToDb(path, internal::DbType::kMinidb, {{name, &tensor}}, 2);
    seeds.push_back(internal::ReadFile(path));
  }
  return seeds;
}

Files ProfileSeeds() {
  Workspace workspace;
  workspace.CreateNet(ParseNet(R"(name: "n"
      op { type: "ConstantFill" output: "x" } op { type: "Relu" input: "x" output: "y" })"));
  return {ToJson(workspace.BenchmarkAgainst("n", workspace, "n", {.warmup = 0, .iterations = 3}))};
}

constexpr FuzzTarget kFuzzTargets[] = {
    {"net", ReadAsNet, NetSeeds},          {"operators", ReadAsChoices, ChoiceSeeds},
    {"onnx", ReadAsOnnx, OnnxSeeds},       {"tensors", ReadAsTensors, TensorSeeds},
    {"npy", ReadAsNpy, NpySeeds},          {"safetensors", ReadAsCheckpoint, SafetensorsSeeds},
    {"minidb", ReadAsMinidb, MinidbSeeds}, {"profile", ReadAsProfile, ProfileSeeds},
    {"lmdb", ReadAsLmdb, LmdbSeeds},       {"records", ReadAsRecord, RecordSeeds},
    {"image", ReadAsImage, ImageSeeds},
};

}  // namespace

bool FuzzTarget::Accepts(std::string_view bytes) const {
  const size_t limit = SetMemoryLimit(4 << 20);
  const WarningSink sink = SetWarningSink([](std::string_view) {});
  bool accepted = false;
  Attempt([&] {
    read(bytes);
    accepted = true;
  });
  SetWarningSink(sink);
  SetMemoryLimit(limit);
  return accepted;
}

std::span<const FuzzTarget> FuzzTargets() { return kFuzzTargets; }

}  // namespace doppio::test
