#include "doppio/python/native/gpu_array.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "doppio/base/log.h"
#include "doppio/python/native/gil.h"

namespace doppio::python {
namespace {

// As DLPack numbers streams.
constexpr intptr_t kNoWait = -1;
constexpr intptr_t kDefaultStream = 1;

// The tensor is freed on the stream, so it has to go first.
struct GpuMemory {
  CallersStream stream;
  Tensor tensor;
};

// Memory that another library has let go of. Any of its streams may still be reading it, and DLPack
// does not tell which. So it is freed after a wait for the whole GPU, which many arrays share.
// The GIL guards it.
class Quarantine {
 public:
  void Add(GpuMemory memory) {
    constexpr size_t kMaxBytes = 256 << 20;
    constexpr size_t kMaxArrays = 1024;
    const int device = memory.tensor.device().index;
    bytes_ += memory.tensor.capacity();
    held_.push_back(std::move(memory));
    if (bytes_ < kMaxBytes && held_.size() < kMaxArrays) return;
    const size_t bytes = std::exchange(bytes_, 0);
    std::vector<GpuMemory> due = std::exchange(held_, {});
    try {
      const ReleasedGil released;
      internal::Cuda().WaitForDevice(device);
    } catch (const Error&) {
      // CUDA refuses the wait while any thread captures a graph. The next array tries again.
      bytes_ += bytes;
      std::ranges::move(due, std::back_inserter(held_));
      throw;
    }
  }

  // Never destroyed, since that needs both Python and CUDA.
  static Quarantine& Of(Device device) {
    static auto* const all = new std::map<Device, Quarantine>;
    return (*all)[device];
  }

 private:
  std::vector<GpuMemory> held_;
  size_t bytes_ = 0;
};

struct GpuArray : GpuMemory {
  explicit GpuArray(GpuMemory memory) : GpuMemory(std::move(memory)) {}
  GpuArray(const GpuArray&) = delete;

  ~GpuArray() {
    try {
      if (exported) {
        Quarantine::Of(tensor.device()).Add({std::move(stream), std::move(tensor)});
      } else if (lent) {
        FreeInStreamOrder();
      }
    } catch (const Error& error) {
      internal::Warn(error.what());
    }
  }

  // Our own calls may still be reading it on its stream, which need not have allocated it.
  void FreeInStreamOrder() {
    const std::shared_ptr<internal::Stream> followed = stream.Follow(tensor.device());
    const internal::EnteredStream entered(*followed);
    const Tensor freed = std::move(tensor);
  }

  bool lent = false;
  bool exported = false;
};

// A DLPack capsule. doppio's own calls take it so: they keep to the array's stream, or wait.
nb::object Lend(nb::pointer_and_handle<GpuArray> self) {
  self.p->lent = true;
  Tensor& tensor = self.p->tensor;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                                DlpackTypeOf(tensor.dtype()), nb::device::cuda::value,
                                tensor.device().index));
}

nb::object Export(nb::pointer_and_handle<GpuArray> self, std::optional<intptr_t> stream,
                  nb::handle /*max_version*/, nb::handle device, std::optional<bool> copy) {
  if (copy == true || !(device.is_none() || device.equal(self.h.attr("__dlpack_device__")()))) {
    throw nb::buffer_error("a GpuArray is only shared where it lies; numpy() gives a copy");
  }
  const CallersStream& own = self.p->stream;
  if (stream != kNoWait && stream.value_or(kDefaultStream) != own.handle)
    own.Wait(self.p->tensor.device());
  self.p->exported = true;
  return Lend(self);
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
  new (self) GpuArray({own, std::move(copy)});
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
  return nb::cast(new GpuArray({stream, std::move(tensor)}), nb::rv_policy::take_ownership);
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
      .def("_lend", Lend)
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
