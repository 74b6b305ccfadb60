#include "doppio/workspace/weights.h"

#include <set>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/operators/common/in_float32.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/parsed_op.h"
#include "doppio/workspace/checkpoint.h"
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
class Supply {
 public:
  explicit Supply(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {
    for (const auto& [name, tensor] : checkpoint_.dense) unused_.insert(name);
    for (const auto& [name, tensor] : checkpoint_.sparse) unused_.insert(name);
  }

  const std::set<std::string>& unused() const { return unused_; }

  std::optional<Tensor> Take(const std::string& blob) {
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
  std::set<std::string> unused_;
};

}  // namespace

std::vector<std::string> LoadWeights(const std::string& path, const NetDef& net,
                                     Workspace& workspace) {
  const std::map<std::string, uint32_t> accepted = AcceptedTypes(net);
  const std::vector<std::string> inputs = internal::FreeInputs(net);
  Supply supply(ReadCheckpoint(path));
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  for (const std::string& name : inputs) try {
      std::optional<Tensor> tensor = supply.Take(name);
      if (!tensor) continue;
      const bool taken_as_it_is = !accepted.contains(name) ||
                                  (accepted.at(name) >> static_cast<int>(tensor->dtype()) & 1) != 0;
      names.push_back(name);
      tensors.push_back(ops::IsHalf(tensor->dtype()) && !taken_as_it_is ? Widened(*tensor)
                                                                        : std::move(*tensor));
    } catch (const Error& error) {
      Fail("cannot load '{}' from {}: {}", name, path, error.what());
    }

  if (const std::set<std::string>& unused = supply.unused(); !unused.empty()) {
    const std::vector<std::string_view> known(inputs.begin(), inputs.end());
    const std::string example = fmt::format("such as '{}'{}", internal::Printable(*unused.begin()),
                                            internal::Suggestion(*unused.begin(), known));
    Require(!names.empty(), "the net reads none of the tensors in {}, {}", path, example);
    internal::Warn(fmt::format("the net does not read {} of the tensors in {}, {}", unused.size(),
                               path, example));
  }
  Require(!names.empty(), "{} holds no tensors", path);
  for (size_t i = 0; i < names.size(); ++i) workspace.FeedBlob(names[i], std::move(tensors[i]));
  return names;
}

}  // namespace doppio
