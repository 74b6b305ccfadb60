// Internal: puts a graph's nodes in an order in which they can run. The format demands one, but
// tools such as ONNX Runtime's converter to float16 do not keep it.
#pragma once

#include <vector>

#include "doppio/proto/onnx.pb.h"

namespace doppio::onnx {

// Each node comes after those that it reads from, unless they form a cycle. Nodes that are in order
// stay so.
std::vector<wire::Node*> InRunningOrder(google::protobuf::RepeatedPtrField<wire::Node>& nodes);

}  // namespace doppio::onnx
