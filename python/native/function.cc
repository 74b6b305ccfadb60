#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "doppio/python/native/arrays.h"
#include "doppio/python/native/runs.h"

namespace doppio::python {
namespace {

class SharedFunction {
 public:
  SharedFunction(const nb::bytes& net, const std::vector<std::string>& inputs,
                 const std::vector<std::string>& outputs)
      : function_(NetFrom(net), inputs, outputs) {}

  nb::list Call(const nb::tuple& arrays) {
    std::forward_list<BorrowedArray> borrowed;
    std::vector<internal::ArrayView> views;
    views.reserve(arrays.size());
    for (const nb::handle array : arrays) views.push_back(borrowed.emplace_front(array).view());
    return ToNumpy(turns_.Take([&] {
      function_.environment().threads = run_threads;
      return function_.Call(views);
    }));
  }

 private:
  internal::Function function_;
  Turns turns_;
};

}  // namespace

void BindFunction(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<SharedFunction>(module, "Function")
      .def(nb::init<const nb::bytes&, const Names&, const Names&>())
      .def("call", &SharedFunction::Call);
}

}  // namespace doppio::python
