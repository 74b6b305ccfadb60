#include "doppio/operators/attention/rotary.h"

#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/layout/broadcast.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {

void RotaryEmbedding::Describe(Schema& op) {
  op.Input("X", kFloat32, "[..., width]");
  op.Input("cos", kFloat32, "[..., pairs]. The other axes broadcast to X's.");
  op.Input("sin", kFloat32, "Shaped like cos.");
  op.Output("Y", "Shaped like X. The elements after the first 2 * pairs are X's.");
  op.Arg(
      "interleaved", interleaved,
      "Pair i is the elements 2i and 2i + 1, as in GPT-J, and not i and pairs + i, as in LLaMA.");
  op.Arg("rotated", rotated, "Unless it is 0, 2 * pairs must be this.");
}

Rotation RotaryEmbedding::Infer(Specs& io) const {
  const auto [x, cos, sin] = io.inputs<3>();
  RequireSpec(sin, cos);
  const int last = x.Axis(-1);
  const int64_t pairs = cos.shape[cos.Axis(-1)];
  Require(pairs <= x.shape[last] / 2, "cos {} has more angles than X {} has pairs", cos, x);
  Require(rotated == 0 || rotated == 2 * pairs,
          "cos {} must have one angle for every two of the {} "
          "elements that are rotated",
          cos, rotated);
  const Shape angles = x.shape.With(last, pairs);
  Require(BroadcastShape(cos.shape, angles) == angles, "cos {} must broadcast to {}", cos, angles);
  io.SetOutput(0, x.dtype, x.shape);
  if (angles.elements() == 0) return {{.width = x.shape.elements()}, 1};

  const StridedView table(cos.shape);
  return RotationOf({StridedView(x.shape), table, table}, interleaved).value();
}

Kernel RotaryEmbedding::Cpu(const Rotation& rotation, const CpuDevice& cpu) {
  if (rotation.row.pairs == 0) return PrepareCopy(rotation.bytes(), cpu);
  return PrepareLoop(rotation.row, {rotation.rows, rotation.row.width});
}

std::optional<Rotation> RotationOf(const std::array<StridedView, 3>& operands, bool interleaved,
                                   bool angle_per_element) {
  const Shape& x = operands[0].shape();
  const int last = x.rank() - 1;
  const int64_t angles = operands[1].shape()[operands[1].shape().rank() - 1];
  formula::RotateRow body = {x[last], angle_per_element ? angles / 2 : angles, interleaved,
                             angle_per_element};
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto full = operands[i].BroadcastTo(i == 0 ? x : x.With(last, angles));
    const auto strides = full ? full->strides() : std::nullopt;
    if (!strides || (full->shape()[last] > 1 && strides->back() != 1)) return std::nullopt;
    body.first[i] = full->offset();
    body.rank = 0;
    for (int axis = last - 1; axis >= 0; --axis) {
      if (x[axis] == 1) continue;
      body.axes[body.rank].size = x[axis];
      body.axes[body.rank++].strides[i] = (*strides)[axis];
    }
  }
  return Rotation{body, x.Before(last).elements()};
}

}  // namespace doppio::ops
