// Chooses among oneDNN's ways to multiply matrices, by shape alone.
#include "doppio/operators/common/walk.h"
#include "doppio/operators/linear/gemm.h"
#include "doppio/operators/onednn/primitive.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;
using onednn::Desc;
using onednn::Dims;

Desc Matrices(Dims dims, int64_t rows, int64_t columns, bool transposed) {
  Dims strides(dims.size());
  int64_t stride = rows * columns;
  for (size_t i = dims.size(); i-- > 0; stride *= dims[i]) strides[i] = stride;
  dims.insert(dims.end(), {rows, columns});
  strides.insert(strides.end(), {transposed ? 1 : columns, transposed ? rows : 1});
  return onednn::Strided(dims, strides);
}

struct Operands {
  explicit Operands(const Gemm& gemm) {
    Dims batch_a;
    Dims batch_b;
    Dims batch_c;
    for (const WalkAxis& axis : MergedAxes(gemm.batch_c, gemm.batch_a, gemm.batch_b)) {
      batch_a.push_back(axis.stride_a == 0 ? 1 : axis.size);
      batch_b.push_back(axis.stride_b == 0 ? 1 : axis.size);
      batch_c.push_back(axis.size);
    }
    a = Matrices(batch_a, gemm.m, gemm.k, gemm.transpose_a);
    b = Matrices(batch_b, gemm.k, gemm.n, gemm.transpose_b);
    c = Matrices(batch_c, gemm.m, gemm.n, false);
    if (gemm.bias) bias = Matrices(Dims(batch_c.size(), 1), 1, gemm.n, false);
  }

  dnnl::matmul::primitive_desc Choose() const {
    return onednn::Choose<dnnl::matmul>(a, b, bias, c);
  }

  Kernel Prepare() const {
    std::vector<onednn::Argument> inputs = {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}};
    if (!bias.is_zero()) inputs.push_back({DNNL_ARG_BIAS, bias});
    return onednn::PreparePrimitive(Choose(), inputs, {{DNNL_ARG_DST, c}});
  }

  Desc a;
  Desc b;
  Desc bias;
  Desc c;
};

// Only the BLAS interface has a kernel for a matrix times a vector, and it is the cheaper to call.
bool SuitsBlas(const Gemm& g) {
  constexpr double kTinyFlops = 1 << 19;
  return g.m == 1 || g.n == 1 || g.Flops() <= kTinyFlops;
}

void WriteBias(const Gemm& g, const Buffers& io, float* c) {
  for (int64_t row = 0; g.bias && row < g.m; ++row)
    std::copy_n(io.in<float>(2), g.n, c + row * g.n);
}

// c = the product over `count` inner positions from `first` on, plus beta * c.
void Sgemm(const Gemm& g, const Buffers& io, int64_t first, int64_t count, float beta, float* c) {
  const float* a = io.in<float>(0) + (g.transpose_a ? first * g.m : first);
  const float* b = io.in<float>(1) + (g.transpose_b ? first : first * g.n);
  Require(
      MultiplyInto({g.m, count, g.n, g.transpose_a, g.transpose_b}, {a, g.transpose_a ? g.m : g.k},
                   {b, g.transpose_b ? g.k : g.n}, beta, {c, g.n}),
      "out of memory");
}

// The vector kernels keep one float32 sum for the whole inner axis, which drifts when that is
// long. So a long one is multiplied in parts, and those are summed accurately.
Kernel PrepareBlasInParts(const Gemm& g, int64_t part_length, const CpuDevice& cpu) {
  const int64_t parts = CeilDiv(g.k, part_length);
  const Shape terms = {parts + (g.bias ? 1 : 0), g.m, g.n};
  const Kernel products = {"oneDNN sgemm", [=](const Buffers& io) {
                             float* term = io.out<float>(0);
                             for (int64_t first = 0; first < g.k;
                                  first += part_length, term += g.m * g.n) {
                               Sgemm(g, io, first, std::min(part_length, g.k - first), 0, term);
                             }
                             WriteBias(g, io, term);
                           }};
  Chain chain;
  const Slot partial = chain.Temporary(terms.elements() * sizeof(float));
  chain.Add(products, {Chain::In(0), Chain::In(1), Chain::In(2)}, {partial});
  chain.Add(PrepareReduction({Reducer::kSum, DType::kFloat32, terms, {g.m, g.n}}, cpu), {partial},
            {Chain::Out(0)});
  return chain.Finish(products.name);
}

Kernel PrepareBlas(const Gemm& g, const CpuDevice& cpu) {
  constexpr int64_t kLongestSum = 1 << 14;
  if (g.k > kLongestSum) return PrepareBlasInParts(g, kLongestSum, cpu);
  return {"oneDNN sgemm", [g](const Buffers& io) {
            WriteBias(g, io, io.out<float>(0));
            Sgemm(g, io, 0, g.k, g.bias ? 1 : 0, io.out<float>(0));
          }};
}

// oneDNN's AVX-512 kernels are fastest with B in panels of 64 columns, padded to 16 rows.
constexpr auto kPanelLayout = dnnl::memory::format_tag::BA16a64b;
constexpr int64_t kPanelColumns = 64;
constexpr int64_t kPanelRows = 16;

// (B) -> (panels). oneDNN's own reorder goes down each panel, which reads a large B with a stride
// that no prefetcher follows and takes several times as long as going along the rows.
Kernel PreparePanels(int64_t k, int64_t n) {
  return {"panels", [k, n](const Buffers& io) {
            const int64_t rows = CeilDiv(k, kPanelRows) * kPanelRows;
            ParallelFor(rows, n, [&](Share share) {
              for (int64_t row = share.begin; row < share.end; ++row) {
                for (int64_t column = 0; column < n; column += kPanelColumns) {
                  float* to = io.out<float>(0) + column * rows + row * kPanelColumns;
                  const int64_t count = row < k ? std::min(kPanelColumns, n - column) : 0;
                  if (count > 0) std::copy_n(io.in<float>(0) + row * n + column, count, to);
                  std::fill(to + count, to + kPanelColumns, 0.0F);
                }
              }
            });
          }};
}

// oneDNN copies a transposed B into panels by itself, but reads a plain one where it lies. That
// costs a fifth of the speed once enough rows of A pass over it.
std::optional<Kernel> PrepareWithPanels(const Gemm& gemm) {
  constexpr int64_t kMinRows = 128;
  if (gemm.transpose_b || gemm.m < kMinRows || gemm.n <= kPanelColumns) return std::nullopt;
  Operands operands(gemm);
  operands.b = onednn::AnyLayout({gemm.k, gemm.n});
  operands.b = operands.Choose().weights_desc();
  if (operands.b != Desc({gemm.k, gemm.n}, dnnl::memory::data_type::f32, kPanelLayout))
    return std::nullopt;

  Chain chain;
  const Slot panels = chain.Temporary(operands.b.get_size());
  chain.Add(PreparePanels(gemm.k, gemm.n), {Chain::In(1)}, {panels});
  const Kernel product = operands.Prepare();
  chain.Add(product, {Chain::In(0), panels, Chain::In(2)}, {Chain::Out(0)});
  return chain.Finish(product.name);
}

}  // namespace

bool MultiplyInto(const Gemm& gemm, Submatrix<const float> a, Submatrix<const float> b, float beta,
                  Submatrix<float> c) {
  return dnnl_sgemm(gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', gemm.m, gemm.n,
                    gemm.k, 1, a.first, a.stride, b.first, b.stride, beta, c.first,
                    c.stride) == dnnl_success;
}

Kernel PrepareGemm(const Gemm& gemm, const CpuDevice& cpu) {
  if (gemm.k == 0 || gemm.c_elements() == 0) return PrepareGemmStart(gemm, cpu);
  if (gemm.batch_c.elements() == 1) {
    if (SuitsBlas(gemm)) return PrepareBlas(gemm, cpu);
    if (std::optional<Kernel> kernel = PrepareWithPanels(gemm)) return *kernel;
  }
  return Operands(gemm).Prepare();
}

}  // namespace doppio::ops
