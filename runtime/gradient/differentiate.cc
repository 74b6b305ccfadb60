#include "doppio/runtime/gradient/differentiate.h"

#include "doppio/runtime/gradient/backward_pass.h"

namespace doppio::internal {

Gradients Differentiate(NetDef& net, std::span<const GradientSeed> seeds, const Registry& registry,
                        const HelperOperators& helpers, bool sparse) {
  NameMaker names(net);
  BackwardPass pass(net, registry, helpers, names, "_grad");
  pass.Seed(seeds);
  pass.VisitAll();
  Gradients gradients = pass.Finish(net, sparse);
  pass.AddFurtherOutputs(net);
  return gradients;
}

}  // namespace doppio::internal
