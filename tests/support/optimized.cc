#include "doppio/tests/support/optimized.h"

#include <cmath>

#include "doppio/base/text.h"

namespace doppio::test {

Optimized CheckOptimized(const NetDef& net, const std::map<std::string, Shape>& weights,
                         const std::vector<Shape>& x_shapes, const Names& outputs,
                         std::span<const internal::Pass> passes, int threads) {
  Random random;
  Workspace plain;
  Workspace host;
  host.SetThreads(threads);
  for (Workspace* workspace : {&plain, &host}) workspace->SetSeed(0);
  const auto feed = [&](const std::string& name, const Array& value) {
    plain.FeedBlob(name, value.ToTensor());
    host.FeedBlob(name, value.ToTensor());
  };
  for (const auto& [name, shape] : weights) {
    Array value = random.Values(shape);
    // Filters keep the size of what passes through them.
    const double fan_in = name.starts_with('w') ? static_cast<double>(shape.From(1).elements()) : 1;
    for (double& v : value.values)
      v = (name.starts_with("positive") ? std::abs(v) : v) / std::sqrt(fan_in);
    if (name.ends_with("pruned")) {
      for (double& v : value.values) v = random.Between(0, 24) == 0 ? 5 * v : 0;
    }
    feed(name, value);
  }
  plain.CreateBlob("x");
  NetDef direct = net;
  for (OperatorDef& op : *direct.mutable_op()) op.set_engine("DIRECT");
  plain.CreateNet(direct);

  internal::Environment& environment = internal::EnvironmentOf(host);
  internal::FrozenWeights frozen(*environment.blobs);
  std::optional<internal::CompiledNet> optimized;
  for (const Shape& shape : x_shapes) {
    SCOPED_TRACE(ToString(shape));
    feed("x", random.Values(shape));
    if (!optimized) {
      optimized.emplace(std::make_shared<internal::CompiledGraph>(net, Names{"x"}, outputs,
                                                                  environment, frozen, passes),
                        environment);
    }
    optimized->Prepare();
    plain.RunNet("net");
    optimized->net().Run();
    for (size_t i = 0; i < outputs.size(); ++i) {
      SCOPED_TRACE(outputs[i]);
      ExpectNear(optimized->Output(i).To({}), Array(plain.FetchBlob(outputs[i])), 1e-4);
    }
  }
  Names steps;
  Names types;
  const Profile profile = internal::Benchmark(
      optimized->ToBenchmarkTarget({.warmup = 0, .iterations = 1, .roofline = false}));
  for (const OperatorProfile& op : profile.operators) steps.push_back(op.type);
  for (const OperatorDef& op : optimized->graph().def.op()) types.push_back(op.type());
  return {internal::Join(steps, " "), internal::Join(types, " "), profile.memory.activations};
}

}  // namespace doppio::test
