#include "doppio/operators/bitmask/parts.h"

#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/bitmask/bitmask_fc.h"
#include "doppio/runtime/tensor/half.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

struct LateValues final : LateOutputs {
  std::span<std::byte> Room(int) override { return {}; }
  void* Resize(int, const Shape& shape) override {
    values.Resize({DType::kFloat32, shape});
    return values.data();
  }

  Tensor values;
};

// Runs the operator's CPU kernel for `layout`.
template <class Op>
void RunKernel(const BitmaskLayout& layout, Buffers io) {
  const Kernel kernel = Op::Cpu(layout, {internal::ScopedThreads(0).count()});
  internal::Memory scratch;
  scratch.Reserve(kernel.scratch_bytes);
  io.scratch = scratch.data();
  kernel.run(io);
}

// Between float32 and any of the weights' types.
Tensor ConvertedWeights(Tensor from, DType dtype) {
  if (from.dtype() == dtype) return from;
  Tensor to(dtype, from.shape());
  const bool narrows = dtype != DType::kFloat32;
  TypeList<Float16, BFloat16>::Visit(narrows ? dtype : from.dtype(), [&]<class Half>(Half) {
    if (narrows) {
      std::ranges::transform(from.values<float>(), to.values<Half>().begin(), RoundTo<Half>);
    } else {
      std::ranges::transform(from.values<Half>(), to.values<float>().begin(),
                             [](Half half) { return ToFloat(half); });
    }
  });
  return to;
}

}  // namespace

BitmaskParts BitmaskParts::Of(const float* dense, Shape::Matrix matrix, DType dtype) {
  const BitmaskLayout layout(DType::kFloat32, {matrix.rows, matrix.columns});
  Tensor bitmask(DType::kUInt8, layout.bitmask_shape());
  Tensor offsets(DType::kInt64, {layout.rows});
  std::array<int64_t, 2> shape = {};
  LateValues late;
  RunKernel<BitmaskCompress>(layout, {.inputs = std::array<const void*, 1>{dense},
                                      .outputs = std::array<void*, 4>{nullptr, bitmask.data(),
                                                                      offsets.data(), shape.data()},
                                      .late = &late});
  return {
      {dtype, layout.shape, late.values.shape().elements()},
      {ConvertedWeights(std::move(late.values), dtype), std::move(bitmask), std::move(offsets)}};
}

BitmaskParts BitmaskParts::Borrowing(const std::array<const Tensor*, 4>& parts) {
  const auto& [values, bitmask, offsets, shape] = parts;
  Require((kWeightTypes.kMask >> static_cast<int>(values->dtype()) & 1) != 0 &&
              bitmask->dtype() == DType::kUInt8 && offsets->dtype() == DType::kInt64,
          "a part of the weights has the wrong type");
  std::array<internal::InferredInput, 4> inputs;
  for (size_t i = 0; i < parts.size(); ++i) inputs[i] = {{parts[i]->spec()}, parts[i]};
  Specs specs(inputs, {});
  BitmaskParts weights = {InferBitmask(specs, 0)};
  Require(weights.layout.shape.rank() == 2, "the weights must be a matrix");
  for (size_t i = 0; i < weights.tensors.size(); ++i)
    weights.tensors[i] = internal::Borrowed(parts[i]->spec(), parts[i]->data());
  weights.View().Check();
  return weights;
}

BitmaskView BitmaskParts::View() const {
  return {layout, {std::array{tensors[0].data(), tensors[1].data(), tensors[2].data()}}, 0};
}

bool BitmaskParts::IsCanonical() const {
  const BitmaskView view = View();
  for (int64_t row = 0; row < layout.rows && layout.columns % 8 != 0; ++row) {
    if (view.RowMask(row)[layout.columns / 8] >> layout.columns % 8 != 0) return false;
  }
  const auto none_is_zero = [&]<class Bits>(Bits) {
    const auto* const values = static_cast<const Bits*>(view.values);
    return std::none_of(
        values, values + layout.values,
        [mask = layout.SignificantBits<Bits>()](Bits bits) { return (bits & mask) == 0; });
  };
  return layout.dtype == DType::kFloat32 ? none_is_zero(uint32_t{}) : none_is_zero(uint16_t{});
}

Tensor BitmaskParts::ToDense() const {
  Tensor dense;
  dense.Resize({layout.dtype, layout.shape});
  RunKernel<BitmaskDecompress>(layout,
                               {std::array{tensors[0].data(), tensors[1].data(), tensors[2].data()},
                                std::array{dense.data()}});
  return ConvertedWeights(std::move(dense), DType::kFloat32);
}

}  // namespace doppio::ops
