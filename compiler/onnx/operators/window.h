// Internal: the arguments that a node's window attributes stand for. window.cc defines them.
#pragma once

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

Args ConvolutionOf(Node& node);
Args AveragePoolingOf(Node& node);

}  // namespace doppio::onnx
