// The plugin's entry, and its table of operators. One that declares a CUDA kernel and lacks it
// fails to link.
#include <cstring>

#include "doppio/operators/catalogue.h"
#include "doppio/operators/cuda/limits.h"
#include "doppio/operators/toolkit/recipe.h"
#include "doppio/operators/toolkit/toolkit_for.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {
namespace {

template <class Op>
std::optional<Kernel> PrepareFor(const std::any& erased, const CudaDevice& gpu) {
  const auto& plan = std::any_cast<const typename internal::ErasedOperator<Op>::Plan&>(erased);
  if constexpr (requires { Op::Cuda(plan, gpu); }) {
    return Op::Cuda(plan, gpu);
  } else if constexpr (requires { Op::Compose(plan, gpu); }) {
    return Op::Compose(plan, gpu);
  } else {
    return std::nullopt;
  }
}

class GpuToolkit final : public ToolkitFor<CudaDevice> {
 public:
  GpuToolkit(internal::CudaBackend& backend, const CudaDevice& gpu)
      : ToolkitFor(gpu), backend_(backend) {}

 private:
  Kernel ByName(std::string_view op, const std::any& plan) const override {
    std::optional<Kernel> kernel = backend_.Prepare(op, plan, device_);
    if (!kernel) throw NoKernel();
    return std::move(*kernel);
  }

  internal::CudaBackend& backend_;
};

template <class... Op>
class Backend final : public internal::Gpus {
 public:
  std::optional<Kernel> Prepare(std::string_view op, const std::any& plan,
                                const CudaDevice& gpu) override try {
    if (const auto* recipe = std::any_cast<Recipe>(&plan))
      return recipe->build(GpuToolkit(*this, gpu));
    const auto found = table_.find(op);
    return found != table_.end() ? found->second(plan, gpu) : std::nullopt;
  } catch (const NoKernel&) {
    return std::nullopt;
  }

  Limits MeasureLimits(int device) override { return cuda::MeasureLimits(*this, device); }

 private:
  using Entry = std::optional<Kernel> (*)(const std::any&, const CudaDevice&);
  const std::map<std::string_view, Entry> table_ = {{Op::kName, &PrepareFor<Op>}...};
};

}  // namespace
}  // namespace doppio::ops

doppio::internal::CudaBackend* DoppioCudaBackend(const char* version) {
  if (std::strcmp(version, DOPPIO_VERSION) != 0) return nullptr;
  static auto* const backend = new doppio::ops::Catalogue<doppio::ops::Backend>;
  return backend;
}
