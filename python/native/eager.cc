// The operators of doppio.functional. One that has had the same arguments before runs no Python
// code, since a few lines of that take as long as the rest of a small call.
#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <bit>
#include <cstring>
#include <unordered_map>

#include "doppio/python/native/function.h"

namespace doppio::python {
namespace {

// What selects a prepared call, as bytes. Python's equality would not do: it does not tell 1 from
// 1.0, or 0.0 from -0.0.
class CallKey {
 public:
  CallKey(std::string_view op_type, size_t input_count) {
    AddText(op_type);
    AddBits(input_count);
  }

  void AddKeyword(PyObject* name, PyObject* value) {
    AddScalar(name);
    if (!PyList_Check(value) && !PyTuple_Check(value)) return AddScalar(value);
    const std::span items(PySequence_Fast_ITEMS(value), PySequence_Fast_GET_SIZE(value));
    AddBits(&PyList_Type);
    AddBits(items.size());
    for (PyObject* item : items) AddScalar(item);
  }

  // False if some value, such as an array or a message, has no place in a key.
  bool complete() const { return complete_; }
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  void AddScalar(PyObject* value) {
    AddBits(Py_TYPE(value));
    if (PyLong_Check(value)) {
      int overflow = 0;
      AddBits(PyLong_AsLongLongAndOverflow(value, &overflow));
      complete_ &= overflow == 0;
    } else if (PyUnicode_Check(value)) {
      std::string_view text;
      complete_ &= nb::try_cast(nb::handle(value), text);
      AddText(text);
    } else if (PyFloat_Check(value)) {
      AddBits(PyFloat_AS_DOUBLE(value));
    } else {
      complete_ &= value == Py_None;
    }
  }

  void AddText(std::string_view text) {
    AddBits(text.size());
    bytes_.append(text);
  }

  template <class Word>
  void AddBits(Word word) {
    bytes_.resize(bytes_.size() + sizeof(uint64_t));
    const auto bits = std::bit_cast<uint64_t>(word);
    std::memcpy(bytes_.end() - sizeof bits, &bits, sizeof bits);
  }

  fmt::memory_buffer bytes_;
  bool complete_ = true;
};

// A functional._Call. Holding one keeps its function alive, even if the cache drops it.
struct PreparedCall {
  nb::object object;
  SharedFunction* forward;
};

// The GIL guards it.
class CallCache {
 public:
  explicit CallCache(nb::object prepare) : prepare_(std::move(prepare)) {}

  // `args()` gives the keywords as a dict, which is only needed to prepare a new call.
  template <class Args>
  PreparedCall Find(const CallKey& key, std::string_view op_type, std::span<PyObject* const> inputs,
                    const Args& args) {
    const auto found = key.complete() ? calls_.find(key.bytes()) : calls_.end();
    return found != calls_.end() ? found->second : Prepare(key, op_type, inputs, args());
  }

 private:
  static constexpr size_t kMaxCalls = 256;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Calls = std::unordered_map<std::string, PreparedCall, Hash, std::equal_to<>>;

  PreparedCall Prepare(const CallKey& key, std::string_view op_type,
                       std::span<PyObject* const> inputs, const nb::dict& args) {
    nb::list arrays;
    for (const nb::handle input : inputs) arrays.append(input);
    const nb::object object = EnterPython([&] { return prepare_(op_type, arrays, args); });
    PreparedCall call = {object, nb::cast<SharedFunction*>(object.attr("forward"))};
    if (!key.complete() || !nb::cast<bool>(object.attr("reusable"))) return call;
    // The dropped calls are freed last, since that may run Python code that comes back here.
    const Calls dropped = calls_.size() < kMaxCalls ? Calls() : std::exchange(calls_, {});
    calls_.emplace(key.bytes(), call);
    return call;
  }

  nb::object prepare_;
  Calls calls_;
};

// Never destroyed, like the function of any other extension.
struct EagerOperator {
  nb::object Call(std::span<PyObject* const> inputs, std::span<PyObject* const> names,
                  PyObject* const* values) const {
    CallKey key(op_type, inputs.size());
    for (size_t i = 0; i < names.size(); ++i) key.AddKeyword(names[i], values[i]);
    const PreparedCall call = cache.p->Find(key, op_type, inputs, [&] {
      nb::dict args;
      for (size_t i = 0; i < names.size(); ++i) args[nb::handle(names[i])] = nb::handle(values[i]);
      return args;
    });
    TraceCheck check(op_type);
    return call.forward->Call(inputs, inputs.empty() ? nullptr : Torch::Of(inputs[0]), &check);
  }

  nb::pointer_and_handle<CallCache> cache;
  std::string op_type;
  std::string doc;
  PyMethodDef method;
};

// Sets the Python exception that a function bound by nanobind would have set.
void SetPythonError(const std::exception_ptr& thrown) {
  const nb::object rethrow = nb::cpp_function([&] { std::rethrow_exception(thrown); });
  Py_XDECREF(PyObject_CallNoArgs(rethrow.ptr()));
}

EagerOperator*& OperatorIn(PyObject* module) {
  return *static_cast<EagerOperator**>(PyModule_GetState(module));
}

// Not bound by nanobind, which would build a tuple and a dict for each call.
PyObject* CallOperator(PyObject* module, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  std::exception_ptr thrown;
  try {
    return EnterPython([&] {
      std::span<PyObject* const> keywords;
      if (names != nullptr) keywords = ItemsOf(nb::borrow<nb::tuple>(names));
      return OperatorIn(module)
          ->Call(std::span(args, count), keywords, args + count)
          .release()
          .ptr();
    });
  } catch (...) {
    thrown = std::current_exception();
  }
  SetPythonError(thrown);
  return nullptr;
}

// A built-in function finds its state through the object that it is bound to. That is a module of
// its own, since Python would print and pickle it as a method of anything else.
nb::object NewOperator(nb::pointer_and_handle<CallCache> cache, const std::string& op_type,
                       const std::string& doc) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "doppio.functional", nullptr,
                                   sizeof(void*)};
  const nb::object module = nb::steal(PyModule_Create(&definition));
  if (!module) throw nb::python_error();
  cache.h.inc_ref();
  EagerOperator* op = OperatorIn(module.ptr()) =
      new EagerOperator{cache, op_type, op_type + "(*inputs, **args)\n--\n\n" + doc};
  op->method = {op->op_type.c_str(),
                reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(CallOperator)),
                METH_FASTCALL | METH_KEYWORDS, op->doc.c_str()};
  nb::object function =
      nb::steal(PyCFunction_NewEx(&op->method, module.ptr(), nb::str(definition.m_name).ptr()));
  if (!function) throw nb::python_error();
  return function;
}

nb::object FindCall(CallCache& cache, std::string_view op_type, const nb::tuple& inputs,
                    const nb::dict& args) {
  CallKey key(op_type, inputs.size());
  for (const auto [name, value] : args) key.AddKeyword(name.ptr(), value.ptr());
  return cache.Find(key, op_type, ItemsOf(inputs), [&] { return args; }).object;
}

}  // namespace

void BindEager(nb::module_& module) {
  nb::class_<CallCache>(module, "CallCache")
      .def(nb::init<nb::object>())
      .def("find", FindCall)
      .def("operator", NewOperator);
  module.def(
      "is_tensor", [](nb::handle value) { return Torch::Of(value) != nullptr; }, nb::arg().none());
  module.def("require_untraced", [](std::string_view caller, const nb::tuple& values) {
    TraceCheck check(caller);
    for (const nb::handle value : values) check.Require(value, LayoutOf(value).has_value());
  });
}

}  // namespace doppio::python
