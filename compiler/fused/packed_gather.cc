#include "doppio/compiler/fused/packed_gather.h"

#include "doppio/kernels/gemm/bfloat16.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {
namespace {

void ReadPackedRow(const float* table, int64_t row, int64_t depth, float* to) {
  const float* panel = table + row / kPanelWidth * depth * kPanelWidth;
  for (int64_t k = 0; k < depth; ++k) to[k] = panel[k * kPanelWidth + row % kPanelWidth];
}

void ReadPackedRow(const BFloat16* table, int64_t row, int64_t depth, float* to) {
  const BFloat16* panel = table + row / kPanelWidth * PairedPanelSize(depth);
  for (int64_t k = 0; k < depth; ++k) to[k] = ToFloat(panel[PairedOffset(k, row % kPanelWidth)]);
}

template <class T>
Kernel PreparePackedLookup(const Lookup& lookup) {
  return {"packed rows", [lookup](const Buffers& io) {
            RequireInRange(lookup, io.inputs[1]);
            ParallelFor(lookup.count, lookup.inner * kPanelWidth, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                ReadPackedRow(io.in<T>(0), lookup.Row(io.inputs[1], i), lookup.inner,
                              io.out<float>(0) + i * lookup.inner);
              }
            });
          }};
}

}  // namespace

void PackedGather::Describe(Schema& op) {
  op.Input("W", TypeList<float, BFloat16>(), "[panels, K, kPanelWidth]");
  op.Input("indices", kIndices, "Any shape.");
  op.Output("Y", "The axes of the indices, then K.");
  op.Arg("rows", rows, "Those of W before it was packed.");
  op.Arg("wrap_indices", wrap_indices, "Whether a negative index counts from the end.");
}

PackedGather::Params PackedGather::Infer(Specs& io) const {
  const auto [w, indices] = io.inputs<2>();
  io.SetOutput(0, DType::kFloat32, indices.shape.Append({w.shape[1]}));
  return {{1, rows, w.shape[1], indices.shape.elements(), IndexTypeOf(indices), wrap_indices},
          w.dtype};
}

double PackedGather::Bytes(const Params& params) {
  return PerElement(static_cast<double>(sizeof(float) + SizeOf(params.table_type)),
                    {params.lookup.count, params.lookup.inner});
}

Kernel PackedGather::Cpu(const Params& params, const CpuDevice&) {
  if (params.table_type == DType::kFloat32) return PreparePackedLookup<float>(params.lookup);
  Kernel kernel = PreparePackedLookup<BFloat16>(params.lookup);
  kernel.operand_type = DType::kBFloat16;
  return kernel;
}

}  // namespace doppio::ops
