// ONNX models, between Python and C++.
#pragma once

#include "doppio/compiler/onnx/model.h"
#include "doppio/python/native/bindings.h"

namespace doppio::python {

// `source` is a path, or the content of a file. It releases the GIL meanwhile.
OnnxModel OnnxFrom(const nb::bytes& source, bool is_path);

// As doppio.workspace.ValueInfo.
nb::list ToPython(const std::vector<ValueInfo>& infos);

}  // namespace doppio::python
