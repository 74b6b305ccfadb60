#include "doppio/python/native/gpu_array.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace doppio::python {
namespace {

// As DLPack numbers streams.
constexpr intptr_t kNoWait = -1;
constexpr intptr_t kDefaultStream = 1;

// The tensor is freed on the stream, so it has to go first.
struct GpuArray {
  CallersStream stream;
  Tensor tensor;
};

nb::object Export(nb::pointer_and_handle<GpuArray> self, std::optional<intptr_t> stream,
                  nb::handle /*max_version*/, nb::handle device, std::optional<bool> copy) {
  auto& [own, tensor] = *self.p;
  if (copy == true || !(device.is_none() || device.equal(self.h.attr("__dlpack_device__")()))) {
    throw nb::buffer_error("a GpuArray is only shared where it lies; numpy() gives a copy");
  }
  if (stream != kNoWait && stream.value_or(kDefaultStream) != own.handle) own.Wait(tensor.device());
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                                DlpackTypeOf(tensor.dtype()), nb::device::cuda::value,
                                tensor.device().index));
}

void Upload(GpuArray* self, nb::handle object, int index) {
  const BorrowedArray array(object);
  const Tensor source = array.AsTensor();
  const Device device = {DeviceType::kCuda, index};
  const CallersStream own = {kDefaultStream, nb::none()};
  const std::shared_ptr<internal::Stream> stream = own.Follow(device);
  const internal::EnteredStream entered(*stream);
  Tensor copy = source.To(device);
  stream->Wait();
  new (self) GpuArray{own, std::move(copy)};
}

nb::object Download(const GpuArray& self) {
  self.stream.Wait(self.tensor.device());
  return ToNumpy(self.tensor.To({}));
}

nb::tuple ShapeOf(const GpuArray& self) {
  const Shape& shape = self.tensor.shape();
  return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
}

}  // namespace

nb::object ToArray(Tensor tensor, const CallersStream& stream) {
  if (!tensor.device().is_cuda()) return ToNumpy(std::move(tensor));
  return nb::cast(new GpuArray{stream, std::move(tensor)}, nb::rv_policy::take_ownership);
}

void BindGpuArray(nb::module_& module) {
  nb::class_<GpuArray>(module, "GpuArray", "An array on a GPU. Any from_dlpack shares its memory.")
      .def("__init__", Upload, nb::arg("array"), nb::arg("device") = 0)
      .def("__dlpack__", Export, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(),
           nb::arg("copy") = nb::none())
      .def("__dlpack_device__",
           [](const GpuArray& self) {
             return nb::make_tuple(nb::device::cuda::value, self.tensor.device().index);
           })
      .def("numpy", Download, "A copy on the CPU.")
      .def_prop_ro("shape", ShapeOf)
      .def_prop_ro("dtype",
                   [](const GpuArray& self) -> nb::object {
                     return ToNumpy(Tensor(self.tensor.dtype(), {1})).attr("dtype");
                   })
      .def_prop_ro("nbytes", [](const GpuArray& self) { return self.tensor.spec().bytes(); })
      .def_prop_ro("_stream", [](const GpuArray& self) { return self.stream.handle; })
      .def_prop_ro("_stream_owner", [](const GpuArray& self) { return self.stream.owner; });
}

}  // namespace doppio::python
