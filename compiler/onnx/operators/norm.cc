#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations NormTranslations() { return {}; }

}  // namespace doppio::onnx
