#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations LossTranslations() { return {}; }

}  // namespace doppio::onnx
