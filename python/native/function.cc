#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "doppio/python/native/gpu_array.h"
#include "doppio/python/native/runs.h"

namespace doppio::python {
namespace {

using Names = std::vector<std::string>;

// It runs on the GPU and the stream of the first CUDA array, or else on the CPU.
class SharedFunction {
 public:
  SharedFunction(const nb::bytes& net, Names inputs, Names outputs)
      : net_(NetFrom(net)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
    On({});  // A bad net is refused at once.
  }

  nb::list Call(const nb::tuple& arrays) {
    std::forward_list<BorrowedArray> borrowed;
    std::vector<TensorView> views;
    views.reserve(arrays.size());
    Device device;
    CallersStream stream;
    bool may_be_freed_early = false;
    for (const nb::handle object : arrays) {
      const BorrowedArray& array = borrowed.emplace_front(object);
      const Device own = views.emplace_back(array.view()).device;
      if (!own.is_cuda()) continue;
      if (!device.is_cuda()) std::tie(device, stream) = std::tie(own, array.stream());
      Require(own == device, "the arrays are on {} and on {}", device, own);
      if (array.stream().handle != stream.handle) array.stream().Wait(device);
      may_be_freed_early |=
          array.stream().handle != stream.handle || !array.stream().frees_in_order;
    }
    nb::list results;
    for (Tensor& result : access_.Run([&] { return On(device).Call(views, stream.pointer()); })) {
      results.append(ToArray(std::move(result), stream));
    }
    if (may_be_freed_early) stream.Wait(device);
    return results;
  }

 private:
  internal::Function& On(Device device) {
    internal::Function& function =
        functions_.try_emplace(device, net_, inputs_, outputs_, device).first->second;
    function.environment().threads = run_threads;
    return function;
  }

  NetDef net_;
  Names inputs_;
  Names outputs_;
  std::map<Device, internal::Function> functions_;
  ExclusiveAccess access_;
};

}  // namespace

void BindFunction(nb::module_& module) {
  nb::class_<SharedFunction>(module, "Function")
      .def(nb::init<const nb::bytes&, Names, Names>())
      .def("call", &SharedFunction::Call);
}

}  // namespace doppio::python
