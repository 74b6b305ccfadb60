#include "doppio/kernels/gemm/peak.h"

#include "doppio/kernels/gemm/integer.h"
#include "doppio/runtime/cpu/limits.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

// One thread's product, on operands of its own. They are zeros, since the integer kernels are
// fastest for small weights.
class ProbedProduct {
 public:
  ProbedProduct(DType operand_type, GemmParams gemm) {
    const bool integers = operand_type == DType::kInt8;
    gemm.a.dtype = integers ? DType::kUInt8 : DType::kFloat32;
    gemm.b.dtype = operand_type;
    gemm.packed_b = true;
    Allocate(a_, gemm.m * gemm.k * SizeOf(gemm.a.dtype));
    Allocate(c_, gemm.m * gemm.n * sizeof(float));
    if (integers) {
      const FilterLayout layout = {1, gemm.n, gemm.k, 1, gemm.k, 1, 1};
      const std::vector<int8_t> weights(gemm.k * gemm.n);
      Allocate(b_, PackedIntegerBytes(layout));
      PackIntegerWeights(layout, {DType::kInt8, weights.data()}, b_.data());
      kernel_ = PrepareGemm(gemm, Requantization(), CpuDevice());
    } else {
      Allocate(b_, gemm.k * gemm.n * SizeOf(operand_type));
      kernel_ = PrepareGemm(gemm, CpuDevice());
    }
    Allocate(scratch_, kernel_.scratch_bytes);
  }

  void Run(int64_t repeats) {
    const std::array<const void*, 2> inputs = {a_.data(), b_.data()};
    const std::array<void*, 1> outputs = {c_.data()};
    for (int64_t i = 0; i < repeats; ++i) kernel_.run({inputs, outputs, scratch_.data()});
  }

 private:
  static void Allocate(internal::Memory& memory, size_t bytes) {
    memory.Reserve(bytes);
    std::fill_n(memory.data(), bytes, std::byte());
  }

  Kernel kernel_;
  internal::Memory a_;
  internal::Memory b_;
  internal::Memory c_;
  internal::Memory scratch_;
};

}  // namespace

double MeasureGemmPeak(DType operand_type, int threads) {
  constexpr double kBudgetMs = 30;
  const internal::ScopedThreads scoped(threads);
  double peak = 0;
  // All are whole tiles on every processor. A larger product spreads the cost of its epilogue and
  // of rounding A, and a smaller one stays in a nearer cache.
  for (const GemmParams& gemm : {GemmParams::Dense(96, 512, 64), GemmParams::Dense(96, 1024, 192),
                                 GemmParams::Dense(96, 1024, 768)}) {
    std::vector<ProbedProduct> products;
    products.reserve(scoped.count());
    for (int i = 0; i < scoped.count(); ++i) products.emplace_back(operand_type, gemm);
    const double rate = internal::BestRepeatsPerSecond(
        scoped.count(), kBudgetMs, [&](int64_t i, int64_t repeats) { products[i].Run(repeats); });
    peak = std::max(peak, rate * scoped.count() * gemm.Flops());
  }
  return peak;
}

}  // namespace doppio::ops
