#include "doppio/workspace/weights.h"

#include <set>

#include "doppio/base/lists.h"
#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/blob_files.h"
#include "doppio/workspace/registry.h"

namespace doppio {
namespace {

// For each blob, the element types that all its readers take.
std::map<std::string, uint32_t> AcceptedTypes(const NetDef& net) {
  std::map<std::string, uint32_t> accepted;
  for (int i = 0; i < net.op_size(); ++i) {
    const internal::ParsedOp op(net.op(i), i, internal::GlobalRegistry());
    for (int k = 0; k < std::ssize(op.inputs()); ++k) {
      accepted.try_emplace(op.inputs()[k], kAnyType.kMask).first->second &=
          op.signature().input(k).type_mask;
    }
  }
  return accepted;
}

Tensor Widened(const Tensor& halves) {
  Tensor floats;
  floats.Resize({DType::kFloat32, halves.shape()});
  ops::PrepareWidening(halves.spec()).run({std::array{halves.data()}, std::array{floats.data()}});
  return floats;
}

// Hands out a checkpoint's tensors under the names that a net has for them.
class WeightSource {
 public:
  explicit WeightSource(const std::string& path) {
    internal::StoredBlobs blobs =
        internal::ReadBlobs(path, [](const std::string&) { return true; });
    unsupported_ = blobs.unsupported;
    checkpoint_ = internal::ToCheckpoint(std::move(blobs), path);
    for (const auto& [name, type] : unsupported_) unused_.insert(name);
    for (const auto& [name, tensor] : checkpoint_.dense) unused_.insert(name);
    for (const auto& [name, tensor] : checkpoint_.sparse) unused_.insert(name);
  }

  const std::set<std::string>& unused() const { return unused_; }

  std::optional<Tensor> Take(const std::string& blob) {
    if (const auto found = unsupported_.find(blob); found != unsupported_.end())
      Fail("it is a {}, not a tensor", internal::Printable(found->second));
    if (const auto node = checkpoint_.dense.extract(blob)) {
      unused_.erase(blob);
      return std::move(node.mapped());
    }
    if (const BitmaskTensor* sparse = FindSparse(blob)) return sparse->ToDense();
    for (size_t i = 0; i < BitmaskTensor::kSuffixes.size(); ++i) {
      const std::string_view suffix = BitmaskTensor::kSuffixes[i];
      if (!blob.ends_with(suffix)) continue;
      const std::string prefix = blob.substr(0, blob.size() - suffix.size());
      for (const std::string& name : {prefix, prefix + ".weight"}) {
        if (const auto dense = checkpoint_.dense.extract(name)) {
          checkpoint_.sparse[name] = BitmaskTensor::FromDense(dense.mapped());
        }
        if (const BitmaskTensor* sparse = FindSparse(name)) return *sparse->parts()[i];
      }
    }
    return std::nullopt;
  }

 private:
  const BitmaskTensor* FindSparse(const std::string& name) {
    const auto found = checkpoint_.sparse.find(name);
    if (found == checkpoint_.sparse.end()) return nullptr;
    unused_.erase(name);
    return &found->second;
  }

  Checkpoint checkpoint_;
  std::map<std::string, std::string> unsupported_;
  std::set<std::string> unused_;
};

bool LooksUpRows(const OperatorDef& op) {
  return op.type().ends_with("Gather") || op.type().starts_with("SparseLengths");
}

// For each blob, whether its first reader takes it where data goes. Operators take their data first
// and their weights after it, but a lookup starts with its table. One that only rearranges its
// input leaves the question to its own reader.
void FindDataOperands(const NetDef& net, std::map<std::string, bool>& is_data) {
  constexpr std::string_view kRearranging[] = {"Alias",      "Cast",        "Copy",
                                               "ExpandDims", "Flatten",     "Reshape",
                                               "Squeeze",    "HalfToFloat", "Transpose"};
  for (int index = net.op_size(); index-- > 0;) {
    const OperatorDef& op = net.op(index);
    for (const Argument& arg : op.arg()) FindDataOperands(arg.n(), is_data);
    const auto reader = op.output_size() > 0 && internal::Contains(kRearranging, op.type())
                            ? is_data.find(op.output(0))
                            : is_data.end();
    const bool first_is_data = reader != is_data.end() ? reader->second : !LooksUpRows(op);
    for (int i = op.input_size(); i-- > 0;) is_data[op.input(i)] = i == 0 && first_is_data;
  }
}

// "'a', 'b', 'c' and 2 more"
std::string FirstFew(const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i)
    text += fmt::format("{}'{}'", i > 0 ? ", " : "", internal::Printable(names[i]));
  return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown) : text;
}

// `lacking` are the net's inputs that the file does not have. One with no value stops the net when
// it runs. One with a value would go unnoticed.
void RequireNoStaleWeights(const std::vector<std::string>& lacking, const std::string& path,
                           const NetDef& net, Workspace& workspace, const LoadOptions& options) {
  std::map<std::string, bool> is_data;
  FindDataOperands(net, is_data);
  const std::vector<std::string> overwritten = internal::OverwrittenInputs(net);
  std::vector<std::string> weights;
  std::vector<std::string> taken_for_data;
  bool has_other_data = !options.inputs.empty();
  for (const std::string& name : lacking) {
    const internal::Blob* blob = internal::EnvironmentOf(workspace).blobs->Find(name);
    const DType dtype = blob != nullptr ? blob->tensor().dtype() : DType::kUndefined;
    if (dtype == DType::kUndefined || internal::Contains(options.inputs, name)) {
      has_other_data = true;
      continue;
    }
    if ((kAnyFloat.kMask >> static_cast<int>(dtype) & 1) != 0) {
      (is_data[name] ? taken_for_data : weights).push_back(name);
    } else if (internal::Contains(overwritten, name)) {
      weights.push_back(name);  // A counter. Integers that are only read are labels or indices.
    }
  }
  Require(weights.empty(),
          "{} lacks {}, which the net reads and which would keep an earlier value; if that is "
          "meant, set allow_incomplete",
          path, FirstFew(weights));
  // A net has some data, but of several such blobs one may be a weight.
  if (taken_for_data.size() > (has_other_data ? 0 : 1))
    internal::Warn(fmt::format("{} lacks {}, taken to be data", path, FirstFew(taken_for_data)));
}

}  // namespace

std::vector<std::string> internal::DataInputs(const NetDef& net) {
  std::map<std::string, bool> is_data;
  FindDataOperands(net, is_data);
  std::vector<std::string> inputs = FreeInputs(net);
  for (const OperatorDef& op : net.op()) {
    if (!LooksUpRows(op) || op.input_size() == 0 || !Contains(inputs, op.input(0))) continue;
    for (int i = 1; i < op.input_size(); ++i) is_data[op.input(i)] = true;
  }
  std::erase_if(inputs, [&](const std::string& name) { return !is_data[name]; });
  return inputs;
}

std::vector<std::string> LoadWeights(const std::string& path, const NetDef& net,
                                     Workspace& workspace, const LoadOptions& options) {
  internal::RefuseMissingOperators({&net}, internal::GlobalRegistry());
  const std::map<std::string, uint32_t> accepted = AcceptedTypes(net);
  const std::vector<std::string> inputs = internal::FreeInputs(net);
  WeightSource source(path);
  std::vector<std::string> lacking;
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  for (const std::string& name : inputs) try {
      std::optional<Tensor> tensor = source.Take(name);
      if (!tensor) {
        lacking.push_back(name);
        continue;
      }
      const bool taken_as_it_is = !accepted.contains(name) ||
                                  (accepted.at(name) >> static_cast<int>(tensor->dtype()) & 1) != 0;
      names.push_back(name);
      tensors.push_back(ops::IsHalf(tensor->dtype()) && !taken_as_it_is ? Widened(*tensor)
                                                                        : std::move(*tensor));
    } catch (const Error& error) {
      Fail("cannot load '{}' from {}: {}", name, path, error.what());
    }

  if (const std::set<std::string>& unused = source.unused(); !unused.empty()) {
    const std::vector<std::string_view> known(inputs.begin(), inputs.end());
    const std::string example = fmt::format("such as '{}'{}", internal::Printable(*unused.begin()),
                                            internal::Suggestion(*unused.begin(), known));
    Require(!names.empty(), "the net reads none of the tensors in {}, {}", path, example);
    internal::Warn(fmt::format("the net does not read {} of the tensors in {}, {}", unused.size(),
                               path, example));
  }
  Require(!names.empty(), "{} holds no tensors", path);
  if (!options.allow_incomplete) RequireNoStaleWeights(lacking, path, net, workspace, options);
  for (size_t i = 0; i < names.size(); ++i) workspace.FeedBlob(names[i], std::move(tensors[i]));
  return names;
}

}  // namespace doppio
