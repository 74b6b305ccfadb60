// Between Python's arrays and tensors.
#pragma once

#include <nanobind/ndarray.h>

#include "doppio/python/native/gil.h"
#include "doppio/workspace/function.h"

namespace doppio::python {

// Must come before all else here.
void ImportNumpy();

// An array or a scalar of NumPy's.
bool IsNumpy(nb::handle object);

nb::dlpack::dtype DlpackTypeOf(DType dtype);

// Calls a function of doppio._arrays.
template <class... Args>
nb::object CallHelper(const char* name, const Args&... args) {
  const nb::object helper = nb::module_::import_("doppio._arrays").attr(name);
  return EnterPython([&]() -> nb::object { return helper(args...); });
}

// Where the elements of a row-major array lie. It holds until the array is changed or freed.
struct ArrayLayout {
  DType dtype;
  std::span<const int64_t> dims;
  const void* data;

  TensorSpec spec() const { return {dtype, Shape(dims)}; }
};

// Nothing unless it is a NumPy array or a PyTorch tensor on the CPU that can be read as it is.
std::optional<ArrayLayout> LayoutOf(nb::handle object);

// The cudaStream_t on which a CUDA array's library has queued the work that makes it.
struct CallersStream {
  intptr_t handle = 0;
  nb::object owner;
  bool frees_in_order = true;

  void* pointer() const { return reinterpret_cast<void*>(handle); }
  std::shared_ptr<internal::Stream> Follow(Device device) const;
  void Wait(Device device) const;
};

// Keeps a Python array's memory in place while it is read. Needs the GIL to be made and destroyed.
class BorrowedArray {
 public:
  // Takes NumPy arrays, and whatever else speaks DLPack, without a copy if they are row-major.
  // Strided arrays, strings, lists and numbers go through doppio._arrays.plain.
  explicit BorrowedArray(nb::handle object);
  BorrowedArray(BorrowedArray&&) = delete;

  const TensorView& view() const { return view_; }

  // For an array on a GPU.
  const CallersStream& stream() const { return stream_; }

  // Shares the memory, so it must not outlive this. Waits for the array's stream.
  Tensor AsTensor() const;

 private:
  bool BorrowInPlace(nb::handle object);
  bool BorrowScalar(nb::handle object);
  bool BorrowQuantized(nb::handle object);
  bool BorrowDlpack(nb::handle object);
  bool ViewDlpack(Device device);
  void BorrowFromGpu(nb::handle object);
  void CopyStrings(nb::handle array);

  TensorView view_;
  CallersStream stream_;
  nb::object owner_;
  nb::ndarray<nb::ro> dlpack_;
  std::vector<std::string> strings_;
};

// A NumPy array that takes over the tensor's memory. A quantised tensor gives an Int8Tensor.
nb::object ToNumpy(Tensor tensor);
nb::list ToNumpy(std::vector<Tensor> tensors);

// Of numbers on the CPU.
nb::object CopyToNumpy(const TensorView& view);

}  // namespace doppio::python
