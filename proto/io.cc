#include "doppio/proto/io.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "doppio/base/error.h"
#include "doppio/base/files.h"
#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"
#include "doppio/proto/foreign_formats.h"
#include "doppio/proto/text_tokens.h"

namespace doppio {
namespace internal {
namespace {

namespace pb = google::protobuf;

struct TextError {
  int line;
  int column;
  std::string message;
};

class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (!error) error = TextError{std::max(line, 0) + 1, column + 1, std::string(message)};
  }

  std::optional<TextError> error;
};

std::optional<TextError> ParseText(std::string_view text, pb::Message& message) {
  FirstError collector;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&collector);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (parser.Parse(&stream, &message)) return std::nullopt;
  return collector.error.value_or(TextError{1, 1, "not protobuf text"});
}

// Protobuf skips the fields that it does not know, so much else "parses" as any message.
enum class Fit : uint8_t { kNone, kPartial, kExact };

Fit ParseBinary(std::string_view bytes, pb::Message& message) {
  if (!message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !message.IsInitialized()) {
    return Fit::kNone;
  }
  if (message.GetReflection()->GetUnknownFields(message).empty()) return Fit::kExact;
  std::vector<const pb::FieldDescriptor*> known;
  message.GetReflection()->ListFields(message, &known);
  return known.empty() ? Fit::kNone : Fit::kPartial;
}

std::string_view LineOf(std::string_view text, int number) {
  for (; number > 1 && !text.empty(); --number)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return text.substr(0, text.find('\n'));
}

// Protobuf says `Message type "doppio.X" has no field named "y".`, and points past the name.
void ImproveUnknownField(std::string_view text, TextError& error) {
  const std::vector<std::string> parts = SplitList(error.message, '"');
  if (parts.size() != 5 || parts[2] != "has no field named") return;
  const std::string& name = parts[3];
  const auto* type = NetDef::descriptor()->file()->pool()->FindMessageTypeByName(parts[1]);
  if (type == nullptr) return;

  std::vector<std::string_view> fields;
  fields.reserve(type->field_count());
  for (int i = 0; i < type->field_count(); ++i) fields.emplace_back(type->field(i)->name());
  error.message = fmt::format("{} has no field '{}'{}", std::string(type->name()), name,
                              Suggestion(name, fields));
  // The name may be on an earlier line than what follows it.
  const std::string_view line = LineOf(text, error.line);
  const size_t reported =
      line.data() - text.data() + std::min<size_t>(std::max(error.column - 1, 0), line.size());
  const size_t start = text.substr(0, reported).rfind(name);
  if (start == std::string_view::npos) return;
  const std::string_view before = text.substr(0, start);
  error.line = static_cast<int>(std::ranges::count(before, '\n')) + 1;
  error.column = static_cast<int>(start - (before.rfind('\n') + 1)) + 1;
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace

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

void ParseMessage(std::string_view bytes, std::string_view source, pb::Message& message) {
  const LibraryCall call;
  const std::string type(message.GetDescriptor()->name());
  Require(!bytes.empty(), "{} is empty", source);
  Require(bytes.size() <= kMaxMessageBytes, "{} is longer than protobuf's limit of 2 GiB", source);

  std::optional<TextError> text_error;
  std::string_view text = WithoutByteOrderMark(bytes);
  std::string with_newlines;
  if (LooksLikeText(text)) {
    // Protobuf ends a comment only at a newline, so with bare CRs one would swallow the rest.
    if (text.find('\n') == std::string_view::npos) {
      with_newlines = text;
      std::replace(with_newlines.begin(), with_newlines.end(), '\r', '\n');
      text = with_newlines;
    }
    if (!ParseText(text, message)) return;
    text_error = ParseText(WithCurrentFieldNames(text), message);
    if (!text_error) return;
  }
  const Fit fit = ParseBinary(bytes, message);
  if (fit == Fit::kExact) return;

  if (text_error) {
    const bool is_plan = message.GetDescriptor() == PlanDef::descriptor();
    ImproveUnknownField(text, *text_error);
    if (text_error->message.starts_with("Interpreting non ascii"))
      text_error->message =
          "outside quotes all must be ASCII; is it a curly quote or a no-break space?";
    if (const auto format = ForeignTextFormat(text, is_plan))
      text_error->message = fmt::format("this is not a Caffe2 {} but {}", type, *format);
    Fail("{}:{}:{}: {}", source, text_error->line, text_error->column, text_error->message);
  }
  if (const auto format = ForeignBinaryFormat(bytes))
    Fail("{} is not a Caffe2 {} but {}", source, type, *format);
  if (fit == Fit::kPartial) return;  // From a version of Caffe2 with more fields.
  Fail(
      "{} is neither text nor a whole binary {}; it may be cut short, of another format, or nested "
      "more than {} deep",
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
