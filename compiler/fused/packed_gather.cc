#include "doppio/compiler/fused/packed_gather.h"

#include "doppio/kernels/gemm/config.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {

void PackedGather::Describe(Schema& op) {
  op.Input("W", kFloat32, "[panels, K, kPanelWidth]");
  op.Input("indices", kIndices, "Any shape.");
  op.Output("Y", "The axes of the indices, then K.");
  op.Arg("rows", rows, "Those of W before it was packed.");
  op.Arg("wrap_indices", wrap_indices, "Whether a negative index counts from the end.");
}

Lookup PackedGather::Infer(Specs& io) const {
  const auto [w, indices] = io.inputs<2>();
  io.SetOutput(0, DType::kFloat32, indices.shape.Append({w.shape[1]}));
  return {1, rows, w.shape[1], indices.shape.elements(), IndexTypeOf(indices), wrap_indices};
}

double PackedGather::Bytes(const Lookup& lookup) {
  return PerElement(2 * sizeof(float), {lookup.count, lookup.inner});
}

Kernel PackedGather::Cpu(const Lookup& lookup, const CpuDevice&) {
  return {"packed rows", [lookup](const Buffers& io) {
            RequireInRange(lookup, io.inputs[1]);
            ParallelFor(lookup.count, lookup.inner * kPanelWidth, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                const int64_t row = lookup.Row(io.inputs[1], i);
                const int64_t lane = row % kPanelWidth;
                const float* from = io.in<float>(0) + (row - lane) * lookup.inner + lane;
                float* to = io.out<float>(0) + i * lookup.inner;
                for (int64_t k = 0; k < lookup.inner; ++k) to[k] = from[k * kPanelWidth];
              }
            });
          }};
}

}  // namespace doppio::ops
