#include "doppio/python/native/function.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "doppio/python/native/gpu_array.h"

namespace doppio::python {
namespace {

template <class Results, class Convert>
nb::object OneOrTuple(Results& results, const Convert& convert) {
  if (results.size() == 1) return convert(results[0]);
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(results)));
  if (!tuple) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(results); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, convert(results[i]).release().ptr());
  return tuple;
}

}  // namespace

SharedFunction::SharedFunction(const nb::bytes& net, Names inputs, Names outputs)
    : net_(NetFrom(net)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  On({});  // A bad net is refused at once.
}

nb::object SharedFunction::Call(std::span<PyObject* const> arrays, const Torch* torch,
                                TraceCheck* check) {
  // A small call allocates nothing but the arrays that it returns.
  std::array<std::byte, 8192> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::forward_list<BorrowedArray> borrowed(&arena);
  std::pmr::vector<TensorView> views(&arena);
  views.reserve(arrays.size());
  Device device;
  CallersStream stream;
  bool may_be_freed_early = false;
  for (const nb::handle object : arrays) {
    const std::optional<ArrayLayout> layout = LayoutOf(object);
    if (layout) views.emplace_back(layout->spec(), layout->data);
    if (check != nullptr) check->Require(object, layout.has_value());
    if (layout) continue;
    const BorrowedArray& array = borrowed.emplace_front(object);
    const Device own = views.emplace_back(array.view()).device;
    if (!own.is_cuda()) continue;
    if (!device.is_cuda()) std::tie(device, stream) = std::tie(own, array.stream());
    Require(own == device, "the arrays are on {} and on {}", device, own);
    if (array.stream().handle != stream.handle) array.stream().Wait(device);
    may_be_freed_early |= array.stream().handle != stream.handle || !array.stream().frees_in_order;
  }
  const auto hand_over = [&](Tensor& result) {
    return torch != nullptr ? torch->ToTensor(std::move(result), stream)
                            : ToArray(std::move(result), stream);
  };
  if (!device.is_cuda()) {
    auto results = access_.Run([&] { return On({}).Call(views, arena); });
    return OneOrTuple(results, [&](internal::Function::Result& result) {
      const auto* small = std::get_if<TensorView>(&result);
      if (small == nullptr) return hand_over(std::get<Tensor>(result));
      return torch != nullptr ? torch->CopyToTensor(*small) : CopyToNumpy(*small);
    });
  }
  std::vector<Tensor> results;
  try {
    results = access_.Run([&] { return On(device).Call(views, stream.pointer()); });
  } catch (...) {
    stream.Wait(device);  // The operators before the one that failed may still be reading.
    throw;
  }
  if (may_be_freed_early) stream.Wait(device);
  return OneOrTuple(results, hand_over);
}

internal::Function& SharedFunction::On(Device device) {
  internal::Function& function =
      functions_.try_emplace(device, net_, inputs_, outputs_, device).first->second;
  function.environment().threads = run_threads.load(std::memory_order_relaxed);
  return function;
}

void BindFunction(nb::module_& module) {
  nb::class_<SharedFunction>(module, "Function")
      .def(nb::init<const nb::bytes&, SharedFunction::Names, SharedFunction::Names>())
      .def("call", [](SharedFunction& self, const nb::tuple& arrays, bool as_tensors) {
        return self.Call(ItemsOf(arrays), as_tensors ? &Torch::Get() : nullptr);
      });
}

}  // namespace doppio::python
