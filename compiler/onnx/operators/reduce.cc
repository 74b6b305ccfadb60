#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations ReduceTranslations() { return {}; }

}  // namespace doppio::onnx
