#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations ElementwiseTranslations() { return {}; }

}  // namespace doppio::onnx
