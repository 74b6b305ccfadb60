// The product leaves the zero points out, and a second pass makes up for them. They may then differ
// from row to row and from run to run, while B stays packed.
#include "doppio/operators/quantize/matmul_integer.h"

#include "doppio/kernels/gemm/integer.h"
#include "doppio/kernels/layout/broadcast.h"
#include "doppio/kernels/quantize/signs.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

// An operand as a stack of matrices. A vector is one row of A, or one column of B.
struct IntegerMatrices {
  IntegerMatrices(const InputSpec& operand, bool is_a) : operand(operand), is_a(is_a) {
    const int rank = operand.shape.rank();
    Require(rank > 0, "{} is a scalar, but must be a vector or a matrix", operand);
    batch = operand.shape.Before(std::max(rank - 2, 0));
    depth = operand.shape[is_a || rank == 1 ? rank - 1 : rank - 2];
    if (rank > 1) kept = {operand.shape[is_a ? rank - 2 : rank - 1]};
  }

  MatMulInteger::Operand With(const InputSpec& zero_point) const {
    if (!zero_point.present) return {operand.dtype, batch.elements(), 0};
    const int64_t lines = kept.elements();
    const Shape each = batch.Append(is_a ? Shape{lines, 1} : Shape{1, lines});
    const Shape& given = zero_point.shape;
    Require(zero_point.dtype == operand.dtype &&
                (given.elements() == 1 || given == Shape{lines} || given == each),
            "the zero point {} should have the type of {}, and one element or one for each {}",
            zero_point, operand, is_a ? "row" : "column");
    return {operand.dtype, batch.elements(), given.elements()};
  }

  InputSpec operand;
  bool is_a;
  Shape batch;
  int64_t depth;
  Shape kept;  // The axis that it gives to the result, if any.
};

template <class T>
void SumByteColumns(const T* b, int64_t k, int64_t n, uint32_t* sums) {
  std::fill_n(sums, n, 0);
  for (int64_t row = 0; row < k; ++row, b += n) {
#pragma omp simd
    for (int64_t j = 0; j < n; ++j) sums[j] += b[j];
  }
}

// B's packed matrices, and after them the sums of all its columns.
struct PackedIntegerMatrices {
  explicit PackedIntegerMatrices(const MatMulInteger::Params& p)
      : b(p.b),
        layout{.groups = 1,
               .filters = p.n,
               .channels = p.k,
               .taps = 1,
               .filter_stride = 1,
               .channel_stride = p.n,
               .tap_stride = p.k * p.n},
        stride(static_cast<int64_t>(internal::AlignUp(PackedIntegerBytes(layout)))) {}

  size_t sums_offset() const { return b.matrices * stride; }

  void operator()(const Buffers& io) const {
    const int64_t elements = layout.channels * layout.filters;
    auto* sums = reinterpret_cast<uint32_t*>(io.packed + sums_offset());
    ParallelForDynamic(b.matrices, elements, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        kEightBitIntegers.Visit(b.dtype, [&]<class T>(T) {
          const T* matrix = io.in<T>(1) + i * elements;
          PackIntegerWeights(layout, {b.dtype, matrix}, io.packed + i * stride);
          SumByteColumns(matrix, layout.channels, layout.filters, sums + i * layout.filters);
        });
      }
    });
  }

  Kernel::Packing AsPacking() const {
    return {1, sums_offset() + b.matrices * layout.filters * sizeof(uint32_t), *this,
            fmt::format("{} {}x{}x{}", b.dtype, b.matrices, layout.channels, layout.filters)};
  }

  MatMulInteger::Operand b;
  FilterLayout layout;
  int64_t stride;  // In bytes.
};

}  // namespace

void MatMulInteger::Describe(Schema& op) {
  op.Input("A", kEightBitIntegers, "[..., M, K], or [K].");
  op.Input("B", kEightBitIntegers, "[..., K, N], or [K].");
  op.OptionalInput("a_zero_point", kEightBitIntegers, "One, or [M], or [..., M, 1].");
  op.OptionalInput("b_zero_point", kEightBitIntegers, "One, or [N], or [..., 1, N].");
  op.Output("Y", "int32.");
}

MatMulInteger::Params MatMulInteger::Infer(Specs& io) {
  const IntegerMatrices a(io.input(0), /*is_a=*/true);
  const IntegerMatrices b(io.input(1), /*is_a=*/false);
  Require(a.depth == b.depth, "the inner sizes differ: {} for A {} and {} for B {}", a.depth,
          a.operand, b.depth, b.operand);
  const std::optional<Shape> batch = BroadcastShape(a.batch, b.batch);
  Require(batch.has_value(), "the leading axes of {} and {} do not match", a.operand, b.operand);
  io.SetOutput(0, DType::kInt32, batch->Append(a.kept).Append(b.kept));
  Params params = {a.kept.elements(),   a.depth, b.kept.elements(), a.With(io.input(2)),
                   b.With(io.input(3)), 1};
  if (params.b.matrices == 1) {
    // Many matrices times one is a single, taller product.
    params.m *= std::exchange(params.a.matrices, 1);
  } else {
    params.products = batch->elements();
    params.batch = MergedAxes(*batch, a.batch, b.batch);
  }
  return params;
}

double MatMulInteger::Flops(const Params& params) {
  return 2 * static_cast<double>(params.k) *
         static_cast<double>(params.products * params.m * params.n);
}

Kernel MatMulInteger::Cpu(const Params& params, const CpuDevice& cpu) {
  const auto [m, k, n] = std::tuple(params.m, params.k, params.n);
  if (k == 0) return PrepareZeros(params.products * m * n * sizeof(int32_t), cpu);
  const PackedIntegerMatrices packed(params);
  GemmParams gemm = GemmParams::Dense(m, k, n);
  gemm.a.dtype = DType::kUInt8;
  for (const WalkAxis& axis : params.batch)
    gemm.batch.push_back({axis.size, axis.stride_a * m * k, axis.stride_b * packed.stride});
  const Kernel product = PrepareGemm(gemm, Requantization(), cpu);

  Chain chain;
  const Slot a = AsUnsigned(chain, In(0), params.a.dtype, params.a.matrices * m * k);
  chain.Add(product, {a, {Slot::Area::kPacked, 0}}, {Out(0)});
  if (params.a.zero_points > 0 || params.a.dtype == DType::kInt8) {
    chain.Add(PrepareZeroPointCorrection(params),
              {a, {Slot::Area::kPacked, packed.sums_offset()}, In(2), In(3)}, {Out(0)});
  }
  Kernel kernel = chain.Finish(product.name);
  kernel.packing = packed.AsPacking();
  return kernel;
}

}  // namespace doppio::ops
