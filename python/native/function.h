// _native.Function: a net as a function of Python's arrays, which threads take turns to call.
#pragma once

#include "doppio/python/native/runs.h"
#include "doppio/python/native/torch.h"

namespace doppio::python {

class SharedFunction {
 public:
  using Names = std::vector<std::string>;

  SharedFunction(const nb::bytes& net, Names inputs, Names outputs);

  // Runs on the GPU and the stream of the first CUDA array, or else on the CPU. Returns the one
  // result, or a tuple of any other number. Given `torch`, they are its tensors. Given `check`,
  // traced tensors are refused.
  nb::object Call(std::span<PyObject* const> arrays, const Torch* torch,
                  TraceCheck* check = nullptr);

 private:
  internal::Function& On(Device device);

  NetDef net_;
  Names inputs_;
  Names outputs_;
  std::map<Device, internal::Function> functions_;
  ExclusiveAccess access_;
};

// The items of a tuple, which must outlive the span.
inline std::span<PyObject* const> ItemsOf(const nb::tuple& tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), tuple.size()};
}

}  // namespace doppio::python
