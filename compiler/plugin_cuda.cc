// The entry point of the CUDA plugin.
#include <cstring>

#include "doppio/compiler/fused/table.h"
#include "doppio/kernels/cuda/limits.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {
namespace {

class Backend final : public internal::Gpus {
 public:
  Backend() {
    AddBuiltinOperators(table_);
    AddFusedOperators(table_);
  }

  std::optional<Kernel> Prepare(std::string_view op, const std::any& params,
                                const CudaDevice& gpu) override {
    const auto found = std::ranges::find(table_, op, &CudaEntry::name);
    return found != table_.end() ? found->prepare(params, gpu) : std::nullopt;
  }

  Limits MeasureLimits(int device) override { return cuda::MeasureLimits(*this, device); }

 private:
  Table table_;
};

}  // namespace
}  // namespace doppio::ops

doppio::internal::CudaAllocator* DoppioCudaBackend(const char* version) {
  if (std::strcmp(version, DOPPIO_VERSION) != 0) return nullptr;
  static auto* const backend = new doppio::ops::Backend;
  return backend;
}
