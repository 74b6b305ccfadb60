#include "doppio/python/native/arrays.h"

#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "doppio/python/native/gil.h"
#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/workspace/registry.h"

namespace doppio::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  int numpy_number;
  char numpy_kind;
  Code dlpack_code;
};

// NumPy has no bfloat16 of its own. Its bits travel as uint16, and ml_dtypes gives them a type.
constexpr auto kTypes =
    std::to_array<ElementType>({{DType::kFloat32, NPY_FLOAT32, 'f', Code::Float},
                                {DType::kFloat64, NPY_FLOAT64, 'f', Code::Float},
                                {DType::kFloat16, NPY_FLOAT16, 'f', Code::Float},
                                {DType::kBFloat16, NPY_UINT16, 0, Code::Bfloat},
                                {DType::kInt32, NPY_INT32, 'i', Code::Int},
                                {DType::kInt64, NPY_INT64, 'i', Code::Int},
                                {DType::kInt16, NPY_INT16, 'i', Code::Int},
                                {DType::kInt8, NPY_INT8, 'i', Code::Int},
                                {DType::kUInt8, NPY_UINT8, 'u', Code::UInt},
                                {DType::kUInt16, NPY_UINT16, 'u', Code::UInt},
                                {DType::kBool, NPY_BOOL, 'b', Code::Bool}});

template <class Kind>
DType FindDType(Kind ElementType::*field, Kind kind, size_t bytes) {
  for (const ElementType& type : kTypes) {
    if (type.*field == kind && SizeOf(type.dtype) == bytes) return type.dtype;
  }
  return DType::kUndefined;
}

bool IsAligned(const void* data, DType dtype) {
  return dtype != DType::kUndefined && reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) == 0;
}

bool IsRowMajor(const nb::ndarray<nb::ro>& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= static_cast<int64_t>(array.shape(axis))) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return false;
  }
  return true;
}

template <class... Args>
nb::object CallHelper(const char* name, const Args&... args) {
  const nb::object helper = nb::module_::import_("doppio._arrays").attr(name);
  return EnterPython([&]() -> nb::object { return helper(args...); });
}

DType DTypeOf(PyArrayObject* array) {
  const PyArray_Descr* type = PyArray_DESCR(array);
  if (PyTypeNum_ISUSERDEF(type->type_num)) {
    const bool bfloat16 = std::string_view(type->typeobj->tp_name).ends_with("bfloat16");
    return bfloat16 ? DType::kBFloat16 : DType::kUndefined;
  }
  return FindDType(&ElementType::numpy_kind, type->kind, PyArray_ITEMSIZE(array));
}

const ElementType& TypeOf(DType dtype) {
  return *std::find_if(kTypes.begin(), kTypes.end(),
                       [&](const ElementType& t) { return t.dtype == dtype; });
}

// PyTorch's own attribute is ten times as quick.
bool IsOnGpu(nb::handle object) {
  if (nb::hasattr(object, "is_cuda")) return nb::cast<bool>(object.attr("is_cuda"));
  return nb::hasattr(object, "__dlpack_device__") &&
         nb::int_(object.attr("__dlpack_device__")()[0]).equal(nb::int_(nb::device::cuda::value));
}

}  // namespace

nb::dlpack::dtype DlpackTypeOf(DType dtype) {
  return {static_cast<uint8_t>(TypeOf(dtype).dlpack_code), static_cast<uint8_t>(8 * SizeOf(dtype)),
          1};
}

std::shared_ptr<internal::Stream> CallersStream::Follow(Device device) const {
  internal::RequireAvailable(device);
  std::shared_ptr<internal::Stream> stream = internal::Cuda().NewStream(device.index);
  stream->Follow(pointer());
  return stream;
}

void CallersStream::Wait(Device device) const {
  const ReleasedGil released;
  Follow(device)->Wait();
}

void ImportNumpy() {
  if (_import_array() < 0) throw nb::python_error();
}

BorrowedArray::BorrowedArray(nb::handle object) {
  EnterPython([&] {
    if (PyArray_Check(object.ptr()) ? BorrowNumpy(object) : BorrowDlpack(object)) return;
    const nb::object plain = CallHelper("plain", object);
    if (!BorrowNumpy(plain)) CopyStrings(plain);
  });
}

// NumPy speaks DLPack too, but that would cost more than all the rest of a small eager call.
bool BorrowedArray::BorrowNumpy(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const DType dtype = DTypeOf(array);
  if (dtype == DType::kUndefined || !PyArray_ISCARRAY_RO(array)) return false;
  view_ = {{dtype, Shape(std::span<const int64_t>(PyArray_DIMS(array), PyArray_NDIM(array)))},
           PyArray_DATA(array)};
  numpy_ = nb::borrow(object);
  return true;
}

bool BorrowedArray::BorrowDlpack(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack__")) return false;
  if (IsOnGpu(object)) {
    BorrowFromGpu(object);
    return true;
  }
  // PyTorch may keep a negation as a flag, which DLPack drops.
  if (nb::hasattr(object, "is_neg") && nb::cast<bool>(object.attr("is_neg")())) return false;
  if (!nb::try_cast(object, dlpack_, /*convert=*/false)) return false;
  Require(dlpack_.device_type() == nb::device::cpu::value ||
              dlpack_.device_type() == nb::device::cuda_host::value,
          "the array is neither on the CPU nor on a CUDA device");
  return ViewDlpack({});
}

void BorrowedArray::BorrowFromGpu(nb::handle object) {
  const nb::object exported = nb::module_::import_("doppio._gpu").attr("export")(object);
  stream_ = {nb::cast<intptr_t>(exported[1]), exported[2], nb::cast<bool>(exported[3])};
  Require(nb::try_cast(exported[0], dlpack_, /*convert=*/false) &&
              ViewDlpack({DeviceType::kCuda, dlpack_.device_id()}),
          "an array on a GPU must be row-major, and of a type that a tensor can hold");
}

bool BorrowedArray::ViewDlpack(Device device) {
  const DType dtype = FindDType(&ElementType::dlpack_code, static_cast<Code>(dlpack_.dtype().code),
                                dlpack_.itemsize());
  if (!IsAligned(dlpack_.data(), dtype) || !IsRowMajor(dlpack_)) return false;
  view_ = {{dtype, Shape(std::span(dlpack_.shape_ptr(), dlpack_.ndim()))}, dlpack_.data(), device};
  return true;
}

void BorrowedArray::CopyStrings(nb::handle array) {
  for (const nb::handle item : array.attr("flat")) {
    const auto bytes = nb::cast<nb::bytes>(item);
    strings_.emplace_back(bytes.c_str(), bytes.size());
  }
  view_ = {{DType::kString, Shape(nb::cast<std::vector<int64_t>>(array.attr("shape")))},
           strings_.data()};
}

Tensor BorrowedArray::AsTensor() const {
  if (view_.device.is_cuda()) stream_.Wait(view_.device);
  if (view_.spec == TensorSpec(DType::kString, {})) {
    const std::string_view text = strings_[0];
    const size_t name_end = std::min(text.find('\0'), text.size());
    if (const auto* type = internal::GlobalRegistry().FindObjectType(text.substr(0, name_end)))
      return internal::LoadObject(type, text.substr(std::min(name_end + 1, text.size())));
  }
  return internal::Borrowed(view_.spec, view_.data, view_.device);
}

// An object becomes a string that AsTensor turns back: its type's name and, after a zero byte,
// whatever its Save returns.
nb::object ToNumpy(Tensor tensor) {
  if (const auto* type = tensor.spec().object_type) {
    const std::string saved = internal::SaveObject(tensor);
    tensor = Tensor::Of<std::string>(
        {}, {std::string(type->name) + (saved.empty() ? "" : '\0' + saved)});
  }
  const Shape shape = tensor.shape();
  if (tensor.dtype() == DType::kString) {
    nb::list items;
    for (const std::string& item : tensor.values<std::string>()) items.append(BytesOf(item));
    return CallHelper("strings", items, std::vector(shape.begin(), shape.end()));
  }
  const ElementType& type = TypeOf(tensor.dtype());
  nb::object array = nb::steal(
      PyArray_SimpleNewFromData(shape.rank(), shape.begin(), type.numpy_number, tensor.data()));
  if (!array) throw nb::python_error();
  nb::capsule owner(new Tensor(std::move(tensor)),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr());
  return type.dtype == DType::kBFloat16 ? CallHelper("as_bfloat16", array) : array;
}

nb::list ToNumpy(std::vector<Tensor> tensors) {
  nb::list arrays;
  for (Tensor& tensor : tensors) arrays.append(ToNumpy(std::move(tensor)));
  return arrays;
}

}  // namespace doppio::python
