#include "doppio/python/native/arrays.h"

#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "doppio/python/native/torch.h"
#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/runtime/tensor/quantized_tensor.h"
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

bool IsRowMajor(const nb::dlpack::dltensor& array) {
  if (array.strides == nullptr) return true;
  int64_t stride = 1;
  for (int axis = array.ndim; axis-- > 0; stride *= array.shape[axis]) {
    if (array.shape[axis] > 1 && array.strides[axis] != stride) return false;
  }
  return true;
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

std::optional<ArrayLayout> LayoutOfNumpy(PyArrayObject* array) {
  const DType dtype = DTypeOf(array);
  if (dtype == DType::kUndefined || !PyArray_ISCARRAY_RO(array)) return std::nullopt;
  return ArrayLayout{dtype, std::span(PyArray_DIMS(array), PyArray_NDIM(array)),
                     PyArray_DATA(array)};
}

std::optional<ArrayLayout> LayoutOfDlpack(const nb::dlpack::dltensor& array) {
  const DType dtype = FindDType(&ElementType::dlpack_code, static_cast<Code>(array.dtype.code),
                                array.dtype.bits / 8);
  const void* data = static_cast<const std::byte*>(array.data) + array.byte_offset;
  if (!IsAligned(data, dtype) || !IsRowMajor(array)) return std::nullopt;
  return ArrayLayout{dtype, std::span(array.shape, array.ndim), data};
}

// Without `data`, NumPy allocates.
nb::object NewNumpy(const TensorSpec& spec, void* data) {
  const int type = TypeOf(internal::IntegerType(spec.dtype)).numpy_number;
  nb::object array =
      nb::steal(PyArray_New(&PyArray_Type, spec.shape.rank(), spec.shape.begin(), type, nullptr,
                            data, 0, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (!array) throw nb::python_error();
  return array;
}

nb::object WithType(nb::object array, const TensorSpec& spec) {
  if (IsQuantized(spec.dtype))
    return CallHelper("Int8Tensor", array, spec.quantization.scale, spec.quantization.zero_point);
  return spec.dtype == DType::kBFloat16 ? CallHelper("as_bfloat16", array) : std::move(array);
}

PyArrayObject* AsNumpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// PyTorch's own attribute is ten times as quick.
bool IsOnGpu(nb::handle object) {
  if (nb::hasattr(object, "is_cuda")) return nb::cast<bool>(object.attr("is_cuda"));
  return nb::hasattr(object, "__dlpack_device__") &&
         nb::int_(object.attr("__dlpack_device__")()[0]).equal(nb::int_(nb::device::cuda::value));
}

}  // namespace

bool IsNumpy(nb::handle object) {
  return PyArray_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Generic);
}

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

// Both speak Python's DLPack too, but that would cost more than all the rest of a small eager call.
std::optional<ArrayLayout> LayoutOf(nb::handle object) {
  if (PyArray_Check(object.ptr())) return LayoutOfNumpy(AsNumpy(object));
  const Torch* torch = Torch::Of(object);
  nb::dlpack::dltensor array;
  if (torch == nullptr || !torch->Describe(object, array)) return std::nullopt;
  return LayoutOfDlpack(array);
}

BorrowedArray::BorrowedArray(nb::handle object) {
  EnterPython([&] {
    if (BorrowInPlace(object) || BorrowScalar(object) || BorrowQuantized(object)) return;
    if (!PyArray_Check(object.ptr()) && BorrowDlpack(object)) return;
    const nb::object plain = CallHelper("plain", object);
    if (!BorrowInPlace(plain)) CopyStrings(plain);
  });
}

bool BorrowedArray::BorrowInPlace(nb::handle object) {
  const std::optional<ArrayLayout> layout = LayoutOf(object);
  if (!layout) return false;
  view_ = {layout->spec(), layout->data};
  owner_ = nb::borrow(object);
  return true;
}

bool BorrowedArray::BorrowScalar(nb::handle object) {
  if (!PyArray_IsScalar(object.ptr(), Number)) return false;
  const nb::object array = nb::steal(PyArray_FromScalar(object.ptr(), nullptr));
  if (!array) throw nb::python_error();
  return BorrowInPlace(array);
}

bool BorrowedArray::BorrowQuantized(nb::handle object) {
  if (!PyTuple_Check(object.ptr()) || !nb::hasattr(object, "zero_point")) return false;
  Require(BorrowInPlace(CallHelper("plain", object.attr("data"))),
          "a quantised tensor holds uint8 or int32, not strings");
  double scale = 0;
  double zero_point = 0;
  Require(nb::try_cast(object.attr("scale"), scale) &&
              nb::try_cast(object.attr("zero_point"), zero_point),
          "the scale and the zero point of an Int8Tensor must be numbers");
  view_.spec = internal::QuantizedSpec(view_.spec, scale, zero_point);
  return true;
}

bool BorrowedArray::BorrowDlpack(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack__")) return false;
  if (IsOnGpu(object)) {
    BorrowFromGpu(object);
    return true;
  }
  // PyTorch may keep a negation, or that all is zero, as a flag. DLPack drops it.
  for (const char* flag : {"is_neg", "_is_zerotensor"}) {
    if (nb::hasattr(object, flag) && nb::cast<bool>(object.attr(flag)())) return false;
  }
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
  const std::optional<ArrayLayout> layout =
      LayoutOfDlpack({.data = const_cast<void*>(dlpack_.data()),
                      .ndim = static_cast<int32_t>(dlpack_.ndim()),
                      .dtype = dlpack_.dtype(),
                      .shape = const_cast<int64_t*>(dlpack_.shape_ptr()),
                      .strides = const_cast<int64_t*>(dlpack_.stride_ptr())});
  if (layout) view_ = {layout->spec(), layout->data, device};
  return layout.has_value();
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
  const Shape& shape = tensor.shape();
  if (tensor.dtype() == DType::kString) {
    nb::list items;
    for (const std::string& item : tensor.values<std::string>()) items.append(BytesOf(item));
    return CallHelper("strings", items, std::vector(shape.begin(), shape.end()));
  }
  const TensorSpec spec = tensor.spec();
  nb::object array = NewNumpy(spec, tensor.data());
  nb::capsule owner(new Tensor(std::move(tensor)),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  PyArray_SetBaseObject(AsNumpy(array), owner.release().ptr());
  return WithType(std::move(array), spec);
}

nb::list ToNumpy(std::vector<Tensor> tensors) {
  nb::list arrays;
  for (Tensor& tensor : tensors) arrays.append(ToNumpy(std::move(tensor)));
  return arrays;
}

nb::object CopyToNumpy(const TensorView& view) {
  nb::object array = NewNumpy(view.spec, nullptr);
  internal::CopyElements(view.spec.dtype, view.data, view.spec.shape.elements(),
                         PyArray_DATA(AsNumpy(array)));
  return WithType(std::move(array), view.spec);
}

}  // namespace doppio::python
