#include "doppio/tests/fuzz/targets.h"

#include <fstream>
#include <random>

#include "doppio/base/files.h"
#include "doppio/base/log.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/tensor/npy.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/folder.h"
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

Workspace Initialised(const NetDef& init_net) {
  Workspace workspace;
  workspace.SetThreads(1);
  workspace.SetRootFolder(ScratchFolder().path());
  workspace.RunNetOnce(init_net);
  return workspace;
}

bool NamesAFile(const NetDef& net) {
  return net.SerializeAsString().find("Load") != std::string::npos;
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
  internal::ReadMinidb(AsFile(bytes), [](const std::string&) { return true; });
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
    internal::WriteMinidb(path, {{name, &tensor}}, 2);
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
    {"net", ReadAsNet, NetSeeds},
    {"operators", ReadAsChoices, ChoiceSeeds},
    {"tensors", ReadAsTensors, TensorSeeds},
    {"npy", ReadAsNpy, NpySeeds},
    {"safetensors", ReadAsCheckpoint, SafetensorsSeeds},
    {"minidb", ReadAsMinidb, MinidbSeeds},
    {"profile", ReadAsProfile, ProfileSeeds},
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
