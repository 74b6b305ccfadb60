#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations RecurrentTranslations() { return {}; }

}  // namespace doppio::onnx
