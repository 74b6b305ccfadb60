// The parts of the module doppio._native. python/doppio/_native.pyi declares what they add.
#pragma once

#include <nanobind/nanobind.h>

#include "doppio/proto/io.h"
#include "doppio/runtime/profile/observer.h"

namespace doppio::python {

namespace nb = nanobind;

void BindWorkspace(nb::module_& module);
void BindPredictor(nb::module_& module);
void BindOnnx(nb::module_& module);
void BindFunction(nb::module_& module);
void BindEager(nb::module_& module);
void BindGpuArray(nb::module_& module);
void BindProfile(nb::module_& module);
void BindCheckpoint(nb::module_& module);
void BindDatabases(nb::module_& module);

// A net lets go of its observer without the GIL, so Python must not be what owns that.
struct SharedSampler {
  std::shared_ptr<Sampler> sampler;
};

inline std::shared_ptr<Observer> ObserverOf(const SharedSampler* shared) {
  return shared != nullptr ? shared->sampler : nullptr;
}

// Messages cross as bytes, so that Python's protobuf and ours need not be the same. A net with
// nothing in it has none.
inline NetDef NetFrom(const nb::bytes& bytes) {
  return bytes.size() == 0 ? NetDef() : ParseNet({bytes.c_str(), bytes.size()});
}

inline nb::bytes BytesOf(const std::string& text) { return nb::bytes(text.data(), text.size()); }
inline std::string TextOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// For a name or a message, which need not be UTF-8.
inline nb::object StrOf(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

}  // namespace doppio::python
