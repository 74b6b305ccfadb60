#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/image/stylizer.h"

namespace doppio::ops {
namespace {

bool NamesTheNoise(const OperatorDef& op) {
  const auto is_noise = [](const std::string& name) { return name == StylizerNoise::kBlob; };
  return std::ranges::any_of(op.input(), is_noise) || std::ranges::any_of(op.output(), is_noise);
}

}  // namespace

void BindStylizerNoise(Graph& graph) {
  const internal::Blob* blob = graph.host().blobs->Find(StylizerNoise::kBlob);
  const bool is_given = blob != nullptr && blob->tensor().dtype() != DType::kUndefined;
  std::optional<Tensor> drawn;  // As in a workspace, the first reader draws for all.
  graph.Rewrite([&](const Node& node) {
    if (!node.Is(StylizerNoise::kReader)) return false;
    if (std::ranges::any_of(graph.original().op(), NamesTheNoise)) return false;  // It may change.
    const StylizerNoise noise = {node.Arg<int64_t>("noise_size"), node.Arg<float>("noise_std")};
    if (!is_given && !drawn) drawn = noise.Draw();
    const Tensor period = node.op().WithErrorContext(
        [&] { return noise.PeriodOf(is_given ? blob->tensor() : *drawn); });
    const std::string weight = graph.NewConstant("noise", period.To({}));
    internal::SourceOp source = node.first_source();
    source.names = nullptr;  // Only a workspace op has them.
    graph.Emit(MakeOperator(StylizerPreprocess::kName, {node.input(0), node.input(1), weight},
                            {node.output()}),
               {source});
    return true;
  });
}

}  // namespace doppio::ops
