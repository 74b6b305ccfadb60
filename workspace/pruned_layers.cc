#include <bit>
#include <optional>
#include <set>

#include "doppio/base/text.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/bitmask_tensor.h"
#include "doppio/workspace/weights.h"

namespace doppio {
namespace {

// With more weights than this no kernel of BitmaskFC gains on FC, not even for one row. Up to it,
// the worst case is FC's own kernel on a packed copy.
constexpr double kMaxDensity = 0.7;
constexpr double kMaxSize = 0.75;

int64_t AxisW(const OperatorDef& op) {
  const auto arg = std::ranges::find(op.arg(), "axis_w", &Argument::name);
  return arg != op.arg().end() ? arg->i() : 1;
}

// The blobs that the net only ever reads as the W of an FC, with the axis_w that all agree on.
std::map<std::string, int64_t> PlainWeights(const NetDef& net,
                                            const std::vector<std::string>& keep) {
  std::set<std::string> excluded(keep.begin(), keep.end());
  excluded.insert(net.external_output().begin(), net.external_output().end());
  std::map<std::string, int64_t> weights;
  for (const OperatorDef& op : net.op()) {
    excluded.insert(op.output().begin(), op.output().end());
    const auto [read, written] = internal::NestedBlobs(op);
    excluded.insert(read.begin(), read.end());
    excluded.insert(written.begin(), written.end());
    for (int i = 0; i < op.input_size(); ++i) {
      const bool is_w = op.type() == "FC" && i == 1;
      if (!is_w || weights.try_emplace(op.input(i), AxisW(op)).first->second != AxisW(op)) {
        excluded.insert(op.input(i));
      }
    }
  }
  std::erase_if(weights, [&](const auto& weight) { return excluded.contains(weight.first); });
  return weights;
}

// Nothing, unless every value comes back with the same bits.
template <class Half>
std::optional<Tensor> LosslessHalves(std::span<const float> values) {
  const auto fits = [](float value) {
    return std::bit_cast<uint32_t>(ToFloat(RoundTo<Half>(value))) == std::bit_cast<uint32_t>(value);
  };
  if (!std::ranges::all_of(values, fits)) return std::nullopt;
  Tensor halves(kDTypeOf<Half>, {std::ssize(values)});
  std::transform(values.begin(), values.end(), halves.values<Half>().begin(), RoundTo<Half>);
  return halves;
}

std::optional<BitmaskTensor> CompressedIfItPays(const Tensor& w, int64_t axis_w) {
  if (w.dtype() != DType::kFloat32 || w.shape().elements() == 0) return std::nullopt;
  const std::span<const float> dense = w.values<float>();
  const auto zeros = static_cast<double>(std::count(dense.begin(), dense.end(), 0.0F));
  if (zeros < (1 - kMaxDensity) * static_cast<double>(dense.size())) return std::nullopt;

  const auto [n, k] = w.shape().AsMatrix(axis_w);
  BitmaskTensor sparse =
      BitmaskTensor::FromDense(internal::Borrowed({w.dtype(), {n, k}}, w.data()));
  std::optional<Tensor> halves = LosslessHalves<BFloat16>(sparse.values.values<float>());
  if (!halves) halves = LosslessHalves<Float16>(sparse.values.values<float>());
  if (halves) sparse.values = std::move(*halves);
  const double size = static_cast<double>(sparse.bytes()) / static_cast<double>(w.spec().bytes());
  return size <= kMaxSize ? std::optional(std::move(sparse)) : std::nullopt;
}

// "w.compressed" and so on, or "w_1.compressed" if the net or the workspace has one of those.
std::vector<std::string> PartNames(const std::string& weight, const std::set<std::string>& taken) {
  for (int number = 0;; ++number) {
    std::vector<std::string> names;
    for (const std::string_view suffix : BitmaskTensor::kSuffixes) {
      std::string name = number == 0 ? fmt::format("{}{}", weight, suffix)
                                     : fmt::format("{}_{}{}", weight, number, suffix);
      if (!taken.contains(name)) names.push_back(std::move(name));
    }
    if (names.size() == BitmaskTensor::kSuffixes.size()) return names;
  }
}

// Returns whether `weight` was in the list.
bool Substitute(const std::string& weight, const std::vector<std::string>& parts,
                google::protobuf::RepeatedPtrField<std::string>& list) {
  std::vector<std::string> names(list.begin(), list.end());
  const auto found = std::find(names.begin(), names.end(), weight);
  if (found == names.end()) return false;
  names.insert(names.erase(found), parts.begin(), parts.end());
  list.Assign(names.begin(), names.end());
  return true;
}

void Rewrite(const std::string& weight, const std::vector<std::string>& parts, NetDef& net) {
  Substitute(weight, parts, *net.mutable_external_input());
  for (OperatorDef& op : *net.mutable_op()) {
    if (!Substitute(weight, parts, *op.mutable_input())) continue;
    op.set_type("BitmaskFC");
    internal::RemoveArgument(op, "axis_w");
  }
}

}  // namespace

std::string ToString(const Compression& compression) {
  const size_t count = compression.weights.size();
  if (count == 0) return "No FC has weights that are pruned enough to compress.";
  const bool small = compression.bytes_before < size_t{1} << 20;
  const double before = static_cast<double>(compression.bytes_before) / (small ? 1 << 10 : 1 << 20);
  const double after = static_cast<double>(compression.bytes_after) / (small ? 1 << 10 : 1 << 20);
  return fmt::format(
      "Compressed {0} weight{1} from {2:.1f} to {3:.1f} {5}, which saves {4:.1f} {5}.", count,
      count == 1 ? "" : "s", before, after, before - after, small ? "KiB" : "MiB");
}

Compression CompressPrunedLayers(NetDef& net, Workspace& workspace,
                                 const std::vector<std::string>& keep) {
  std::set<std::string> taken;
  for (const internal::Names& names : {workspace.Blobs(), internal::AllBlobs(net)})
    taken.insert(names.begin(), names.end());
  for (const std::string& name : keep) {
    if (taken.contains(name)) continue;
    Fail("cannot keep '{}': there is no such blob{}", name,
         internal::Suggestion(name, std::vector<std::string_view>(taken.begin(), taken.end())));
  }
  std::map<std::string, BitmaskTensor> compressed;
  for (const auto& [name, axis_w] : PlainWeights(net, keep)) {
    if (auto sparse = CompressedIfItPays(workspace.PeekBlob(name), axis_w)) {
      compressed[name] = std::move(*sparse);
    }
  }
  Compression compression;
  for (auto& [name, sparse] : compressed) {
    compression.weights.push_back(name);
    compression.bytes_before += workspace.PeekBlob(name).spec().bytes();
    compression.bytes_after += sparse.bytes();
    const std::vector<std::string> parts = PartNames(name, taken);
    taken.insert(parts.begin(), parts.end());
    for (size_t i = 0; i < parts.size(); ++i)
      workspace.FeedBlob(parts[i], std::move(*sparse.parts()[i]));
    workspace.ClearBlob(name);
    Rewrite(name, parts, net);
  }
  return compression;
}

}  // namespace doppio
