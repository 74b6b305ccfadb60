#include "doppio/python/native/torch.h"

#include <nanobind/stl/string_view.h>

#include "doppio/python/native/gpu_array.h"

namespace doppio::python {
namespace {

bool IsTrue(PyObject* new_reference) {
  if (new_reference == nullptr) throw nb::python_error();
  return PyObject_IsTrue(nb::steal(new_reference).ptr()) != 0;
}

// Never destroyed, since that needs Python.
const Torch* imported_torch = nullptr;

}  // namespace

// DLPack's DLManagedTensorVersioned.
struct Torch::ManagedTensor {
  uint32_t major_version = 1;
  uint32_t minor_version = 0;
  void* context = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;  // Any thread may call it, without the GIL.
  uint64_t flags = 0;
  nb::dlpack::dltensor array;
};

// The start of DLPack's DLPackExchangeAPI. Its functions return 0, or set a Python exception.
struct Torch::ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older;
  const void* allocate;
  const void* share;
  int (*adopt)(ManagedTensor* tensor, void** object);
  int (*describe)(void* object, nb::dlpack::dltensor* description);
};

Torch::Torch() {
  const nb::module_ torch = nb::module_::import_("torch");
  tensor_type_ = torch.attr("Tensor");
  const nb::object capsule = nb::getattr(tensor_type_, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return;
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  if (api->major_version != 1 || api->describe == nullptr) return;
  exchange_ = api;
  parameter_type_ = torch.attr("nn").attr("Parameter");
  flag_queries_ = {tensor_type_.attr("is_neg"), tensor_type_.attr("_is_zerotensor")};
  requires_grad_ = tensor_type_.attr("requires_grad");
  is_grad_enabled_ = torch.attr("is_grad_enabled");
  // Of jit.trace, of make_fx after and before dispatch, and of torch.func.
  for (const char* name : {"_is_tracing", "_len_torch_dispatch_stack",
                           "_is_torch_function_mode_enabled", "_are_functorch_transforms_active"})
    tracing_queries_.emplace_back(torch.attr("_C").attr(name));
  forward_ad_ = nb::cast<nb::dict>(torch.attr("autograd").attr("forward_ad").attr("__dict__"));
  current_level_ = nb::steal(PyUnicode_InternFromString("_current_level"));
}

// Not a static local: the import may release the GIL, to a thread that would then wait for us.
const Torch& Torch::Get() {
  if (imported_torch == nullptr) imported_torch = EnterPython([] { return new Torch; });
  return *imported_torch;
}

const Torch* Torch::Of(nb::handle object) {
  if (imported_torch != nullptr) {
    auto* type = reinterpret_cast<PyTypeObject*>(imported_torch->tensor_type_.ptr());
    return PyObject_TypeCheck(object.ptr(), type) ? imported_torch : nullptr;
  }
  for (const PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    if (std::string_view(type->tp_name) == "torch._C.TensorBase") return &Get();
  }
  return nullptr;
}

bool Torch::Describe(nb::handle tensor, nb::dlpack::dltensor& description) const {
  if (exchange_ == nullptr ||
      !(tensor.type().is(tensor_type_) || tensor.type().is(parameter_type_)))
    return false;
  // PyTorch may keep a negation, or that all is zero, as a flag. DLPack drops it. Asking releases
  // the GIL.
  for (const nb::object& query : flag_queries_) {
    if (IsTrue(EnterPython([&] { return PyObject_CallOneArg(query.ptr(), tensor.ptr()); })))
      return false;
  }
  if (exchange_->describe(tensor.ptr(), &description) != 0) {
    PyErr_Clear();  // The long way says what is wrong.
    return false;
  }
  return description.device.device_type == nb::device::cpu::value && description.data != nullptr;
}

bool Torch::MayBeTracing() const {
  const auto is_active = [](nb::handle query) { return IsTrue(PyObject_CallNoArgs(query.ptr())); };
  return std::ranges::any_of(tracing_queries_, is_active) ||
         nb::cast<int>(forward_ad_[current_level_]) >= 0;
}

bool Torch::NeedsGradient(nb::handle tensor) const {
  const descrgetfunc get = Py_TYPE(requires_grad_.ptr())->tp_descr_get;
  return IsTrue(get(requires_grad_.ptr(), tensor.ptr(), nullptr)) &&
         IsTrue(PyObject_CallNoArgs(is_grad_enabled_.ptr()));
}

template <class Owner>
nb::object Torch::Adopt(const TensorSpec& spec, void* data, Owner&& owner) const {
  struct Exported : ManagedTensor {
    Shape shape;
    Owner owner;
  };
  const nb::dlpack::dtype dtype = DlpackTypeOf(spec.dtype);
  auto* exported = new Exported{{}, spec.shape, std::forward<Owner>(owner)};
  exported->deleter = [](ManagedTensor* self) { delete static_cast<Exported*>(self); };
  exported->array = {.data = data,
                     .device = {nb::device::cpu::value, 0},
                     .ndim = exported->shape.rank(),
                     .dtype = dtype,
                     .shape = const_cast<int64_t*>(exported->shape.begin())};
  void* object = nullptr;
  if (exchange_->adopt(exported, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

nb::object Torch::ToTensor(Tensor tensor, const CallersStream& stream) const {
  if (IsQuantized(tensor.dtype())) return ToNumpy(std::move(tensor));
  if (exchange_ == nullptr || tensor.device().is_cuda() || tensor.spec().cpu_only())
    return CallHelper("to_torch", ToArray(std::move(tensor), stream));
  const MutableTensorView view(tensor);
  return Adopt(view.spec, view.data, std::move(tensor));
}

nb::object Torch::CopyToTensor(const TensorView& view) const {
  if (IsQuantized(view.spec.dtype)) return CopyToNumpy(view);
  if (exchange_ == nullptr) return CallHelper("to_torch", CopyToNumpy(view));
  auto copy = std::make_unique_for_overwrite<std::byte[]>(view.spec.bytes());
  void* data = copy.get();
  internal::CopyElements(view.spec.dtype, view.data, view.spec.shape.elements(), data);
  return Adopt(view.spec, data, std::move(copy));
}

void TraceCheck::Require(nb::handle value, bool has_layout) {
  if (IsNumpy(value)) return;
  if (has_layout) {
    const Torch& torch = Torch::Get();
    if (!may_be_tracing_) may_be_tracing_ = torch.MayBeTracing();
    if (!*may_be_tracing_ && !torch.NeedsGradient(value)) return;
  }
  CallHelper("refuse_traced", caller_, value);
}

}  // namespace doppio::python
