#include "doppio/workspace/checkpoint.h"

#include <nanobind/stl/string.h>

#include <forward_list>

#include "doppio/python/native/arrays.h"
#include "doppio/python/native/gil.h"

namespace doppio::python {
namespace {

// The dense tensors, and the four parts of each sparse one.
nb::tuple Read(const nb::bytes& path) {
  Checkpoint checkpoint = [path = TextOf(path)] {
    const ReleasedGil released;
    return ReadCheckpoint(path);
  }();
  nb::dict dense;
  for (auto& [name, tensor] : checkpoint.dense) dense[nb::cast(name)] = ToNumpy(std::move(tensor));
  nb::dict sparse;
  for (auto& [name, tensor] : checkpoint.sparse) {
    nb::list parts;
    for (Tensor* part : tensor.parts()) parts.append(ToNumpy(std::move(*part)));
    sparse[nb::cast(name)] = parts;
  }
  return nb::make_tuple(dense, sparse);
}

void Write(const nb::bytes& path, const nb::dict& dense, const nb::dict& sparse,
           bool weight_in_keys) {
  std::forward_list<BorrowedArray> borrowed;
  const auto borrow = [&](nb::handle array) { return borrowed.emplace_front(array).AsTensor(); };
  Checkpoint checkpoint;
  for (const auto [name, array] : dense)
    checkpoint.dense[nb::cast<std::string>(name)] = borrow(array);
  for (const auto [name, parts] : sparse) {
    checkpoint.sparse[nb::cast<std::string>(name)] = {borrow(parts[0]), borrow(parts[1]),
                                                      borrow(parts[2]), borrow(parts[3])};
  }
  const std::string file = TextOf(path);
  const ReleasedGil released;
  WriteCheckpoint(file, checkpoint, weight_in_keys ? SparseKeys::kWeight : SparseKeys::kLayer);
}

}  // namespace

void BindCheckpoint(nb::module_& module) {
  module.def("read_checkpoint", Read);
  module.def("write_checkpoint", Write);
}

}  // namespace doppio::python
