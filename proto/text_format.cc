#include "doppio/proto/text_format.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <vector>

#include "doppio/base/error.h"
#include "doppio/base/text.h"
#include "doppio/proto/io.h"

namespace doppio::internal {
namespace {

namespace pb = google::protobuf;
using pb::io::Tokenizer;

// Keeps the error that comes first in the text. Protobuf counts lines and columns from 0.
struct FirstError : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    Add(line, column, std::string(message));
  }

  void Add(int line, int column, std::string message) {
    const std::pair place(std::max(line, 0) + 1, column + 1);
    if (error.message.empty() || (line >= 0 && place < std::pair(error.line, error.column)))
      error = {place.first, place.second, std::move(message), std::move(error.top_level_fields)};
  }

  TextError error;
};

bool Parse(std::string_view text, pb::Message& message, FirstError& errors) {
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  return parser.Parse(&stream, &message);
}

// The schema's spelling of a field's name or value. It is never longer than the old one.
std::string CurrentSpelling(const std::string& word, const pb::FieldDescriptor* value_of) {
  if (value_of != nullptr && value_of->name() == "device_type")
    return word == "CPU" ? "0" : word == "CUDA" ? "1" : word;
  if (word == "cuda_gpu_id" || word == "hip_gpu_id") return "device_id";
  return word == "net_type" ? "type" : word;
}

std::string UnknownFieldMessage(const pb::Descriptor& type, const std::string& name) {
  std::vector<std::string_view> fields(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) fields[i] = type.field(i)->name();
  return fmt::format("{} has no field '{}'{}", std::string(type.name()), name,
                     Suggestion(name, fields));
}

// Follows the tokens through the schema. Respells old names without moving any token, and reports
// two common mistakes more helpfully than the parser would.
void UpdateAndCheckNames(std::string& text, const pb::Descriptor& root, FirstError& errors) {
  std::string without_tabs = text;  // So that a column is an offset in its line.
  std::ranges::replace(without_tabs, '\t', ' ');
  pb::io::ArrayInputStream stream(without_tabs.data(), static_cast<int>(text.size()));
  FirstError left_to_the_parser;
  Tokenizer tokens(&stream, &left_to_the_parser);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);

  // A message whose braces are open, and the field that it named last. Null stands for unknown.
  struct Scope {
    const pb::Descriptor* type;
    const pb::FieldDescriptor* field = nullptr;
    bool in_list = false;
  };
  std::vector<Scope> open = {{&root}};
  size_t line_start = 0;
  for (int line = 0; tokens.Next();) {
    const Tokenizer::Token& token = tokens.current();
    for (; line < token.line; ++line) line_start = text.find('\n', line_start) + 1;
    auto& [type, field, in_list] = open.back();
    if (token.text == "{" || token.text == "<") {
      open.push_back({field != nullptr ? field->message_type() : nullptr});
    } else if ((token.text == "}" || token.text == ">") && open.size() > 1) {
      open.pop_back();
    } else if (token.text == "[" || token.text == "]") {
      in_list = token.text == "[";
    } else if (static_cast<unsigned char>(token.text[0]) > 0x7f) {
      errors.Add(line, token.column,
                 "text outside quotes must be ASCII; is this a curly quote or a no-break space?");
    } else if (token.type == Tokenizer::TYPE_IDENTIFIER && type != nullptr) {
      const std::string& before = tokens.previous().text;
      const bool is_value = in_list || before == ":" || before == "-";
      const std::string word = CurrentSpelling(token.text, is_value ? field : nullptr);
      text.replace(line_start + token.column, token.text.size(),
                   fmt::format("{:{}}", word, token.text.size()));
      if (is_value) continue;
      if (open.size() == 1) errors.error.top_level_fields.insert(word);
      field = type->FindFieldByName(word);
      if (field == nullptr && !type->IsReservedName(word) && errors.error.message.empty())
        errors.Add(line, token.column, UnknownFieldMessage(*type, token.text));
    }
  }
}

}  // namespace

std::optional<TextError> ParseText(std::string_view text, pb::Message& message) {
  const bool is_text = IsText(text);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  // Protobuf ends a comment only at a newline, so with bare CRs one would swallow the rest.
  const bool has_newlines = text.find('\n') != std::string_view::npos;
  if (FirstError unused; has_newlines && Parse(text, message, unused)) return std::nullopt;
  if (!is_text) return TextError();

  std::string updated(text);
  if (!has_newlines) std::ranges::replace(updated, '\r', '\n');
  FirstError errors;
  UpdateAndCheckNames(updated, *message.GetDescriptor(), errors);
  return Parse(updated, message, errors) ? std::nullopt : std::optional(std::move(errors.error));
}

// The tags and lengths of a binary message are control characters, and they come early.
bool IsText(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 512),
                              [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
}

}  // namespace doppio::internal
