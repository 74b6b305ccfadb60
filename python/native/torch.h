// A short way to and from PyTorch's tensors on the CPU, without linking to PyTorch. It uses
// DLPack's C interface, since `__dlpack__` and `from_numpy` each take longer than a small operator.
// Older PyTorch lacks that interface, and takes the long way. Everything here needs the GIL.
#pragma once

#include "doppio/python/native/arrays.h"

namespace doppio::python {

class Torch {
 public:
  // Imports PyTorch.
  static const Torch& Get();
  // Null unless `object` is a tensor. It never imports PyTorch for another object.
  static const Torch* Of(nb::handle object);

  // False unless the tensor is of no special class and has its values in the CPU's memory. The
  // description holds until the tensor changes.
  bool Describe(nb::handle tensor, nb::dlpack::dltensor& description) const;

  // These two may only be asked once Describe has accepted a tensor. The first says
  // whether a tracer, a transform or forward-mode differentiation may be active on this thread.
  bool MayBeTracing() const;
  bool NeedsGradient(nb::handle tensor) const;

  // As ToArray and CopyToNumpy, but they give a PyTorch tensor.
  nb::object ToTensor(Tensor tensor, const CallersStream& stream) const;
  nb::object CopyToTensor(const TensorView& view) const;

 private:
  struct ExchangeApi;
  struct ManagedTensor;

  Torch();

  // A tensor over `data`, which `owner` keeps alive.
  template <class Owner>
  nb::object Adopt(const TensorSpec& spec, void* data, Owner&& owner) const;

  const ExchangeApi* exchange_ = nullptr;
  nb::object tensor_type_;
  nb::object parameter_type_;
  std::array<nb::object, 2> flag_queries_;
  nb::object requires_grad_;
  nb::object is_grad_enabled_;
  std::vector<nb::object> tracing_queries_;
  nb::dict forward_ad_;
  nb::object current_level_;
};

// Refuses a tensor that PyTorch traces or differentiates, since it cannot see into our calls.
class TraceCheck {
 public:
  // The error names `caller`.
  explicit TraceCheck(std::string_view caller) : caller_(caller) {}

  // `has_layout` says whether LayoutOf knows the value. Only the others need a closer look.
  void Require(nb::handle value, bool has_layout);

 private:
  std::string_view caller_;
  std::optional<bool> may_be_tracing_;
};

}  // namespace doppio::python
