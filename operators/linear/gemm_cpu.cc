// Each thread takes parts of C. It packs what they need of B, a block at a time, and multiplies
// with our own kernel. Where B is used too few times to repay that, oneDNN reads it where it lies.
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <atomic>

#include "doppio/operators/common/walk.h"
#include "doppio/operators/linear/gemm.h"
#include "doppio/operators/strips/grid.h"
#include "doppio/operators/strips/small_product.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// One part of a Gemm, with all pointers moved to its start.
struct GemmPart {
  int64_t m;
  int64_t k;
  int64_t n;
  StridedMatrix a;
  StridedMatrix b;
  const float* bias;
  Submatrix<float> c;
};

// (A, B, bias) -> (C). `multiply(part, scratch)` returns false if it ran out of memory.
template <class Multiply>
Kernel PrepareParts(std::string name, const Gemm& g, const ProductGrid& grid, size_t worker_bytes,
                    const CpuDevice& cpu, const Multiply& multiply) {
  const auto run = [=, batch = MergedAxes(g.batch_c, g.batch_a, g.batch_b),
                    c_elements = g.c_elements()](const Buffers& io) {
    std::atomic<bool> failed = false;
    grid.ForEachPart([&](const ProductPart& part, int worker) {
      const Odometer at(batch, part.product);
      const auto a =
          StridedMatrix::Of(io.in<float>(0) + at.a() * g.m * g.k, g.m, g.k, g.transpose_a);
      const auto b =
          StridedMatrix::Of(io.in<float>(1) + at.b() * g.k * g.n, g.k, g.n, g.transpose_b);
      float* c = io.out<float>(0) + part.depth_part * c_elements + part.product * g.m * g.n;
      const GemmPart own = {
          part.rows.size(),
          part.depth.size(),
          part.columns.size(),
          a.From(part.rows.begin, part.depth.begin),
          b.From(part.depth.begin, part.columns.begin),
          g.bias && part.depth_part == 0 ? io.in<float>(2) + part.columns.begin : nullptr,
          {c + part.rows.begin * g.n + part.columns.begin, g.n}};
      if (!multiply(own, reinterpret_cast<float*>(io.scratch + worker * worker_bytes)))
        failed = true;
    });
    Require(!failed, "out of memory");
  };
  return SummingParts({std::move(name), run, grid.workers(cpu.threads) * worker_bytes},
                      grid.depth_parts(), g.c_elements(), cpu);
}

ProductSize SizeOf(const Gemm& g) { return {g.batch_c.elements(), g.m, g.n, g.k}; }

// The largest part that oneDNN gets, or nothing if packing B is faster.
std::optional<ProductSize> BlasPartSize(const Gemm& g) {
  constexpr int64_t kFewestElements = 4096;  // Of the large operand, to repay the call.
  if ((g.m <= 4 || g.n == 1) && g.k * std::max(g.m, g.n) >= kFewestElements) {
    // These kernels keep one float32 sum for the whole depth, or one in each lane where the large
    // operand is contiguous along it. A longer sum would miss the promised accuracy.
    const bool along_depth = g.n == 1 ? g.m > 1 && !g.transpose_a : g.transpose_b;
    return along_depth ? ProductSize{0, 256, 256, 4096} : ProductSize{0, 4096, 4096, 512};
  }
  constexpr int64_t kMostRows = 128;
  if (!g.transpose_b && g.m <= kMostRows && g.m * g.k * g.n >= 8 * kFewestElements)
    return ProductSize{0, kMostRows, 1024, 4096};
  return std::nullopt;
}

Kernel PrepareBlas(const Gemm& g, const ProductSize& most, const CpuDevice& cpu) {
  const auto multiply = [ta = g.transpose_a, tb = g.transpose_b](const GemmPart& part, float*) {
    for (int64_t row = 0; part.bias != nullptr && row < part.m; ++row)
      std::copy_n(part.bias, part.n, part.c.first + row * part.c.stride);
    const auto stored = [](const StridedMatrix& matrix, bool transposed) {
      return Submatrix<const float>{matrix.first,
                                    transposed ? matrix.column_stride : matrix.row_stride};
    };
    return MultiplyInto({part.m, part.k, part.n, ta, tb}, stored(part.a, ta), stored(part.b, tb),
                        part.bias != nullptr ? 1 : 0, part.c);
  };
  return PrepareParts("oneDNN sgemm", g, ProductGrid::Coarse(SizeOf(g), most, cpu.threads), 0, cpu,
                      multiply);
}

class PackingMultiplier {
 public:
  PackingMultiplier(const Gemm& g, int64_t columns, int64_t block_depth)
      : block_depth_(std::min(block_depth, g.k)),
        b_elements_(block_depth_ * columns),
        packs_a_(g.transpose_a && g.m > kBlockRows) {
    for (int64_t row = 0; packs_a_ && row < kBlockRows; ++row)
      packed_rows_.push_back(row / kStrip * block_depth_ * kStrip + row % kStrip);
  }

  size_t worker_bytes() const {
    return (b_elements_ + (packs_a_ ? block_depth_ * kBlockRows : 0)) * sizeof(float);
  }

  bool operator()(const GemmPart& part, float* scratch) const {
    const int64_t blocks = CeilDiv(part.k, block_depth_);
    for (int64_t i = 0, first = 0; i < blocks; ++i) {
      const int64_t depth = (part.k - first) / (blocks - i);
      pack_(part.b.From(first, 0), depth, part.n, scratch, depth * kStrip);
      const StridedMatrix a = part.a.From(0, first);
      const StripProduct product = {
          part.m,
          part.n,
          {a.first, depth, a.row_stride, nullptr, a.column_stride},
          scratch,
          part.c.first,
          part.c.stride,
          i == 0 ? Epilogue{.shift = part.bias} : Epilogue{.residual = part.c.first}};
      packs_a_ ? MultiplyWithPackedRows(product, scratch + b_elements_) : multiply_(product);
      first += depth;
    }
    return true;
  }

 private:
  // The elements of a row of a transposed A lie far apart, often all in one set of the cache.
  void MultiplyWithPackedRows(const StripProduct& product, float* packed) const {
    for (int64_t row = 0; row < product.rows; row += kBlockRows) {
      StripProduct block =
          product.Part({row, std::min(row + kBlockRows, product.rows)}, {0, product.columns});
      pack_({block.a.first, block.a.step, 1}, block.a.depth(), block.rows, packed,
            block_depth_ * kStrip);
      block.a = {packed, block.a.depth(), 0, packed_rows_.data(), kStrip};
      multiply_(block);
    }
  }

  int64_t block_depth_;
  int64_t b_elements_;
  bool packs_a_;
  std::vector<int64_t> packed_rows_;
  PackFunction pack_ = ChoosePack();
  MultiplyFunction multiply_ = ChooseMultiply();
};

Kernel PreparePacking(const Gemm& g, const CpuDevice& cpu) {
  // Many rows pass fastest over a large block of B, and few over one that is still in the cache.
  const bool few_rows = g.m <= kBlockRows;
  const int64_t columns = few_rows ? kMaxPanelColumns : 512;
  const int64_t block_depth = few_rows ? 1024 : 2048;
  const ProductGrid grid =
      ProductGrid::Coarse(SizeOf(g), {0, 1024, columns, kBlocksPerSum * block_depth}, cpu.threads);
  const PackingMultiplier multiplier(g, grid.most_columns(), block_depth);
  return PrepareParts("packing", g, grid, multiplier.worker_bytes(), cpu, multiplier);
}

constexpr int64_t kMaxSmallSide = 32;

// A batch of these can be long, so each costs as little as possible to set up.
Kernel PrepareSmall(const Gemm& g) {
  return {"small", [g, batch = MergedAxes(g.batch_c, g.batch_a, g.batch_b), pack = ChoosePack(),
                    multiply = ChooseMultiplySmall()](const Buffers& io) {
            ParallelForDynamic(
                g.batch_c.elements(), g.m * g.k * StripsOf(g.n) + 64, [&](Share share) {
                  alignas(64) float strips[kMaxSmallSide * kMaxSmallSide];
                  SmallProduct product = {g.m,
                                          g.n,
                                          g.k,
                                          StridedMatrix::Of(nullptr, g.m, g.k, g.transpose_a),
                                          strips,
                                          g.transpose_b ? kStrip : g.n,
                                          g.transpose_b ? g.k * kStrip : kStrip,
                                          g.bias ? io.in<float>(2) : nullptr};
                  Odometer at(batch, share.begin);
                  for (int64_t i = share.begin; i < share.end; ++i, at.Advance()) {
                    const float* b = io.in<float>(1) + at.b() * g.k * g.n;
                    if (g.transpose_b) pack({b, 1, g.k}, g.k, g.n, strips, product.strip_stride);
                    product.a.first = io.in<float>(0) + at.a() * g.m * g.k;
                    product.b = g.transpose_b ? strips : b;
                    product.c = io.out<float>(0) + i * g.m * g.n;
                    multiply(product);
                  }
                });
          }};
}

}  // namespace

// oneDNN's own threads are OpenMP's, which wait for each other, so it gets none.
bool MultiplyInto(const Gemm& gemm, Submatrix<const float> a, Submatrix<const float> b, float beta,
                  Submatrix<float> c) {
  const int hosts_threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm(gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', gemm.m, gemm.n, gemm.k,
                 1, a.first, a.stride, b.first, b.stride, beta, c.first, c.stride);
  omp_set_num_threads(hosts_threads);
  return status == dnnl_success;
}

Kernel SummingParts(const Kernel& terms, int64_t parts, int64_t elements, const CpuDevice& cpu) {
  if (parts <= 1 || elements == 0) return terms;
  Chain chain;
  const Slot all = chain.Temporary(parts * elements * sizeof(float));
  std::vector<Slot> inputs(Chain::kMaxSlots);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Chain::In(i);
  chain.Add(terms, inputs, {all});
  chain.Add(PrepareReduction({Reducer::kSum, DType::kFloat32, {parts, elements}, {elements}}, cpu),
            {all}, {Chain::Out(0)});
  return chain.Finish(terms.name);
}

Kernel PrepareGemm(const Gemm& gemm, const CpuDevice& cpu) {
  if (gemm.k == 0 || gemm.c_elements() == 0) return PrepareGemmStart(gemm, cpu);
  if (std::max({gemm.m, gemm.k, gemm.n}) <= kMaxSmallSide) return PrepareSmall(gemm);
  const std::optional<ProductSize> most = BlasPartSize(gemm);
  return most ? PrepareBlas(gemm, *most, cpu) : PreparePacking(gemm, cpu);
}

}  // namespace doppio::ops
