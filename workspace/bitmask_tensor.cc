#include "doppio/workspace/bitmask_tensor.h"

#include "doppio/runtime/op/arguments.h"
#include "doppio/workspace/function.h"

namespace doppio {
namespace {

using internal::Names;

Names PartNames() { return {"values", "bitmask", "row_offsets", "shape"}; }

std::vector<Tensor> Call(const std::string& type, const Names& inputs, const Names& outputs,
                         std::span<const Tensor* const> tensors) {
  NetDef net;
  *net.add_op() = internal::MakeOperator(type, inputs, outputs);
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const Tensor* tensor : tensors) views.emplace_back(*tensor);
  return internal::Function(net, inputs, outputs, tensors[0]->device()).Call(views);
}

}  // namespace

BitmaskTensor BitmaskTensor::FromDense(const Tensor& dense) {
  std::vector<Tensor> out = Call("BitmaskCompress", {"dense"}, PartNames(), std::array{&dense});
  return {std::move(out[0]), std::move(out[1]), std::move(out[2]), std::move(out[3])};
}

Tensor BitmaskTensor::ToDense() const {
  return std::move(Call("BitmaskDecompress", PartNames(), {"dense"}, parts())[0]);
}

size_t BitmaskTensor::bytes() const {
  size_t total = 0;
  for (const Tensor* part : parts()) total += part->spec().bytes();
  return total;
}

}  // namespace doppio
