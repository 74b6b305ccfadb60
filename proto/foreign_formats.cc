#include "doppio/proto/foreign_formats.h"

#include <google/protobuf/unknown_field_set.h>

#include "doppio/proto/text_tokens.h"

namespace doppio::internal {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

constexpr std::string_view kOnnx = "an ONNX model";

bool HasField(const UnknownFieldSet& fields, int number, UnknownField::Type type) {
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() == number && fields.field(i).type() == type) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string_view> ForeignTextFormat(std::string_view text, bool expects_plan) {
  if (text.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer; run `git lfs pull` to fetch the real file";
  }
  TextTokens tokens(text);
  std::string_view token = tokens.Next();
  if (token == "<") return "an HTML or XML page; download the raw file instead";
  if (token == "{") return "JSON";
  for (int depth = 0; !token.empty(); token = tokens.Next()) {
    if (token == "{" || token == "<") ++depth;
    if (token == "}" || token == ">") --depth;
    if (depth > 0) continue;
    if (token == "layer" || token == "layers") {
      return "a Caffe prototxt, which has layers where Caffe2 has operators";
    }
    if (token == "ir_version") return kOnnx;
    if (token == "execution_step" && !expects_plan) return "a PlanDef";
  }
  return std::nullopt;
}

std::optional<std::string_view> ForeignBinaryFormat(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    return "UTF-16 text; save it as UTF-8";
  }
  if (bytes.starts_with("\x1f\x8b")) return "a gzip archive; unpack it first";
  if (bytes.starts_with("PK\x03\x04")) return "a zip archive, such as a PyTorch model or an .npz";
  if (bytes.starts_with("\x93NUMPY")) return "a NumPy array";

  constexpr int kOnnxVersion = 1;
  constexpr int kOnnxGraph = 7;
  constexpr int kCaffeLayer = 100;
  UnknownFieldSet fields;
  if (!fields.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return std::nullopt;
  if (HasField(fields, kOnnxVersion, UnknownField::TYPE_VARINT) &&
      HasField(fields, kOnnxGraph, UnknownField::TYPE_LENGTH_DELIMITED)) {
    return kOnnx;
  }
  if (HasField(fields, kCaffeLayer, UnknownField::TYPE_LENGTH_DELIMITED)) return "a Caffe model";
  return std::nullopt;
}

}  // namespace doppio::internal
