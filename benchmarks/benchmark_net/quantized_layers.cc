#include "doppio/benchmarks/benchmark_net/quantized_layers.h"

#include <map>
#include <set>

#include "doppio/runtime/profile/layers.h"
#include "doppio/runtime/profile/verify.h"

namespace doppio::benchmark_net {
namespace {

using internal::Names;

// Who writes and reads each value of a net that came from ONNX, and so writes each once.
class ValueIndex {
 public:
  explicit ValueIndex(const NetDef& net) : net_(net) {
    for (int i = 0; i < net.op_size(); ++i) {
      for (const std::string& name : net.op(i).output()) writers_[name] = i;
      for (const std::string& name : net.op(i).input()) readers_[name].push_back(i);
    }
  }

  std::optional<int> WriterOf(const std::string& value) const {
    const auto found = writers_.find(value);
    return found != writers_.end() ? std::optional(found->second) : std::nullopt;
  }

  // What the later layers see of `value`. A quantiser may leave a Relu to the rounding, so the
  // value itself need not be what its name means in the float model.
  std::string AfterRounding(const std::string& value) const {
    const OperatorDef* quantize = ReadOnlyBy("QuantizeLinear", value);
    const OperatorDef* dequantize =
        quantize != nullptr ? ReadOnlyBy("DequantizeLinear", quantize->output(0)) : nullptr;
    return dequantize != nullptr ? dequantize->output(0) : value;
  }

 private:
  // The first reader, if all have this type.
  const OperatorDef* ReadOnlyBy(std::string_view type, const std::string& value) const {
    const auto found = readers_.find(value);
    const auto has_type = [&](int reader) { return net_.op(reader).type() == type; };
    if (found == readers_.end() || !std::ranges::all_of(found->second, has_type)) return nullptr;
    return &net_.op(found->second[0]);
  }

  const NetDef& net_;
  std::map<std::string, int> writers_;
  std::map<std::string, std::vector<int>> readers_;
};

// Runs the float model as written, with parts of the quantised one in it.
class Splicer {
 public:
  Splicer(const TimedModel& quantized, const TimedModel& original, const Names& outputs)
      : quantized_(quantized),
        original_(original),
        outputs_(outputs),
        in_quantized_(quantized.net),
        in_original_(original.net),
        host_(original.host.WithBlobs(std::make_shared<internal::BlobTable>(original.host.blobs))) {
    for (const std::string& name : internal::WrittenBlobs(original.net)) host_.blobs->Own(name);
    for (const std::string& name : internal::FreeInputs(quantized.net)) {
      const Tensor& given = quantized.host.blobs->Get(name).tensor();
      host_.blobs->Own(Foreign(name))
          .Set(internal::Borrowed(given.spec(), given.data(), given.device()));
    }
  }

  std::optional<int> TwinOf(int position) const {
    const OperatorDef& op = quantized_.net.op(position);
    return op.output().empty() ? std::nullopt : in_original_.WriterOf(op.output(0));
  }

  // The outputs, if the quantised model's operators compute these values.
  std::vector<Tensor> RunWith(const std::set<std::string>& values) {
    NetDef net = original_.net;
    net.clear_op();
    for (const OperatorDef& op : original_.net.op()) {
      *net.add_op() = op;
      for (const std::string& name : op.output()) {
        if (values.contains(name)) Recompute(name, net);
      }
    }
    internal::Net(net, host_).Run();
    std::vector<Tensor> results;
    results.reserve(outputs_.size());
    for (const std::string& name : outputs_)
      results.push_back(host_.blobs->Get(name).tensor().To({}));
    return results;
  }

 private:
  static std::string Foreign(const std::string& name) { return "quantized model/" + name; }

  // The quantised model's operators that lead to `result` from the values that `is_given`.
  std::set<int> OperatorsBehind(const std::string& result, const auto& is_given) const {
    std::set<int> positions;
    for (Names pending = {result}; !pending.empty();) {
      const std::optional<int> writer = in_quantized_.WriterOf(pending.back());
      pending.pop_back();
      if (!writer || !positions.insert(*writer).second) continue;
      for (const std::string& name : quantized_.net.op(*writer).input()) {
        if (!is_given(name)) pending.push_back(name);
      }
    }
    return positions;
  }

  // Appends operators that overwrite `value`, from what the float model has computed before it.
  void Recompute(const std::string& value, NetDef& net) const {
    const auto is_given = [&](const std::string& name) {
      const std::optional<int> writer = in_original_.WriterOf(name);
      return writer && writer < in_original_.WriterOf(value) && in_quantized_.WriterOf(name);
    };
    const std::string result = in_quantized_.AfterRounding(value);
    for (const int position : OperatorsBehind(result, is_given)) {
      OperatorDef& op = *net.add_op() = quantized_.net.op(position);
      for (std::string& name : *op.mutable_input()) name = is_given(name) ? name : Foreign(name);
      for (std::string& name : *op.mutable_output()) name = name == result ? value : Foreign(name);
    }
  }

  const TimedModel& quantized_;
  const TimedModel& original_;
  const Names& outputs_;
  const ValueIndex in_quantized_;
  const ValueIndex in_original_;
  internal::Environment host_;
};

// The values that a layer writes in both models.
std::set<std::string> SharedValuesOf(const internal::MatchedLayer& layer, const NetDef& net,
                                     const Splicer& splicer) {
  std::set<std::string> values;
  for (const OperatorProfile* step : layer.lower) {
    for (const int position : step->holds.value_or(std::vector<int>())) {
      if (splicer.TwinOf(position)) values.insert(net.op(position).output(0));
    }
  }
  return values;
}

}  // namespace

PrecisionComparison CompareQuantizedLayers(const TimedModel& quantized, const TimedModel& original,
                                           const Names& outputs, std::span<const Tensor> results,
                                           const PrecisionComparisonOptions& options) {
  Splicer splicer(quantized, original, outputs);
  const std::vector<internal::MatchedLayer> layers = internal::MatchLayers(
      quantized.profile, original.profile, [&](int position) { return splicer.TwinOf(position); });
  Require(!layers.empty(),
          "no integer layer of --net shares a tensor's name with a float layer of --vs");
  PrecisionComparison comparison =
      internal::TimeLayers(layers, quantized.profile, original.profile);
  const std::vector<Tensor> exact = splicer.RunWith({});
  comparison.lowered.error = internal::WorstError(results, exact);
  for (size_t i = 0; i < layers.size(); ++i) {
    options.progress(i, layers.size());
    try {
      comparison.layers[i].error = internal::WorstError(
          splicer.RunWith(SharedValuesOf(layers[i], quantized.net, splicer)), exact);
    } catch (const Error&) {
      // A name means something else in each model, so this layer's error stays unknown.
    }
  }
  internal::RankLayers(comparison.layers, options.max_error);
  return comparison;
}

}  // namespace doppio::benchmark_net
