#include "doppio/proto/io.h"

#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <vector>

#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/safepoint.h"
#include "doppio/proto/text_format.h"

namespace doppio {
namespace internal {
namespace {

using google::protobuf::UnknownField;

// How the files start that people mistake for Caffe2's, and what each is.
constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
    {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` to fetch the real file"},
    {"<", "an HTML or XML page; download the raw file instead"},
    {"{", "JSON"},
    {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
    {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
    {"\x1f\x8b", "a gzip archive; unpack it first"},
    {"PK\x03\x04", "a zip archive, such as a PyTorch model or an .npz"},
    {"\x93NUMPY", "a NumPy array"}};

// These two say what a file is that did not parse, or return "" if they cannot tell.
std::string_view FormatByFieldNames(const std::set<std::string>& fields, std::string_view wanted) {
  if (fields.contains("layer") || fields.contains("layers"))
    return "a Caffe prototxt, which has layers where Caffe2 has operators";
  if (fields.contains("execution_step") && wanted != "PlanDef") return "a PlanDef";
  return fields.contains("ir_version") ? "an ONNX model" : "";
}

std::string_view FormatByFieldNumbers(std::string_view bytes) {
  constexpr std::pair kOnnxVersion(1, UnknownField::TYPE_VARINT);
  constexpr std::pair kOnnxGraph(7, UnknownField::TYPE_LENGTH_DELIMITED);
  constexpr std::pair kCaffeLayer(100, UnknownField::TYPE_LENGTH_DELIMITED);
  google::protobuf::UnknownFieldSet parsed;
  if (!parsed.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return "";
  std::set<std::pair<int, UnknownField::Type>> fields;
  for (int i = 0; i < parsed.field_count(); ++i)
    fields.emplace(parsed.field(i).number(), parsed.field(i).type());
  if (fields.contains(kOnnxVersion) && fields.contains(kOnnxGraph)) return "an ONNX model";
  return fields.contains(kCaffeLayer) ? "a Caffe model" : "";
}

}  // namespace

std::string_view FormatBySignature(std::string_view bytes) {
  const size_t blank = IsText(bytes) ? bytes.find_first_not_of("\xef\xbb\xbf \t\r\n") : 0;
  const size_t first_word = bytes.find_first_not_of("\xef\xbb\xbf \t\r\n<");
  if (bytes.substr(std::min(first_word, bytes.size())).starts_with("ir_version"))
    return "an ONNX model as text; save it in the binary format";
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM")
    return "a model in ONNX Runtime's own format; use the ONNX file that it was made from";
  for (const auto& [signature, format] : kSignatures) {
    if (bytes.substr(std::min(blank, bytes.size())).starts_with(signature)) return format;
  }
  return "";
}

void RequireShallow(const OperatorDef& op, int depth) {
  Require(depth <= kMaxNesting, "nets are nested more than {} deep", kMaxNesting);
  const auto descend = [&](const NetDef& net) {
    for (const OperatorDef& inner : net.op()) RequireShallow(inner, depth + 1);
  };
  for (const Argument& arg : op.arg()) {
    if (arg.has_n()) descend(arg.n());
    std::for_each(arg.nets().begin(), arg.nets().end(), descend);
  }
}

void ParseMessage(std::string_view bytes, std::string_view source,
                  google::protobuf::Message& message) {
  const LibraryCall call;
  const std::string type(message.GetDescriptor()->name());
  Require(!bytes.empty(), "{} is empty", source);
  Require(bytes.size() <= kMaxMessageBytes, "{} is longer than protobuf's limit of 2 GiB", source);

  // A binary net whose name has 35 letters starts with "\n#", and so may parse as a comment.
  const std::optional<TextError> error = ParseText(bytes, message);
  if (!error && (IsText(bytes) || message.ByteSizeLong() > 0)) return;
  const bool parsed = message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                      message.IsInitialized();
  if (parsed && message.GetReflection()->GetUnknownFields(message).empty()) return;

  std::string_view format = FormatBySignature(bytes);
  if (format.empty() && IsText(bytes)) {
    format = FormatByFieldNames(error->top_level_fields, type);
    Fail("{}:{}:{}: {}", source, error->line, error->column,
         format.empty() ? error->message
                        : fmt::format("this is not a Caffe2 {} but {}", type, format));
  }
  if (format.empty()) format = FormatByFieldNumbers(bytes);
  Require(format.empty(), "{} is not a Caffe2 {} but {}", source, type, format);

  // Another version of Caffe2 may have more fields, but a file with no known field is not Caffe2's.
  std::vector<const google::protobuf::FieldDescriptor*> known;
  message.GetReflection()->ListFields(message, &known);
  Require(parsed && !known.empty(),
          "{} is neither text nor a whole binary {}; it may be cut short, of another format, text "
          "with control characters, or nested more than {} deep",
          source, type, kMaxNesting);
}

}  // namespace internal

NetDef ReadNet(const std::string& path) {
  return ParseNet(internal::ReadFile(path, internal::kMaxMessageBytes), path);
}

PlanDef ReadPlan(const std::string& path) {
  PlanDef plan;
  internal::ParseMessage(internal::ReadFile(path, internal::kMaxMessageBytes), path, plan);
  return plan;
}

NetDef ParseNet(std::string_view bytes, std::string_view source) {
  NetDef net;
  internal::ParseMessage(bytes, source, net);
  return net;
}

std::string ToText(const google::protobuf::Message& message) {
  const internal::LibraryCall call;
  std::string text;
  Require(google::protobuf::TextFormat::PrintToString(message, &text), "cannot print the message");
  return text;
}

}  // namespace doppio
