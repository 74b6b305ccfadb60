// Reading and writing nets in Caffe2's text and binary formats.
#pragma once

#include <string>
#include <string_view>

#include "doppio/proto/doppio.pb.h"

namespace doppio {

// Text or binary is told by the content. Throws Error, with the line and column for text.
NetDef ReadNet(const std::string& path);

// As ReadNet, from memory. `source` is what errors call the bytes.
NetDef ParseNet(std::string_view bytes, std::string_view source = "net");

// As ReadNet.
PlanDef ReadPlan(const std::string& path);

// The text format, which Caffe2 reads too.
std::string ToText(const google::protobuf::Message& message);

namespace internal {

// Protobuf's own limit.
constexpr uint64_t kMaxMessageBytes = (uint64_t{1} << 31) - 1;

// Of messages in a file, and of nets or steps within each other.
constexpr int kMaxNesting = 100;

// Throws for nets that were nested deeper by hand, and so have not been through a parser. Copying
// one could overflow the stack.
void RequireShallow(const OperatorDef& op, int depth = 0);

// What a file is that did not parse, by how it starts. "" if that does not tell.
std::string_view FormatBySignature(std::string_view bytes);

// What ParseNet does, for any message of the schema.
void ParseMessage(std::string_view bytes, std::string_view source,
                  google::protobuf::Message& message);

}  // namespace internal
}  // namespace doppio
