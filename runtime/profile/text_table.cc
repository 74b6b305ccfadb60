#include "doppio/runtime/profile/text_table.h"

#include <algorithm>

#include "doppio/base/text.h"

namespace doppio::internal {
namespace {

// Where each UTF-8 character starts.
std::vector<size_t> CharacterStarts(const std::string& text) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((static_cast<unsigned char>(text[i]) & 0xc0) != 0x80) starts.push_back(i);
  }
  return starts;
}

size_t Width(const std::string& text) { return CharacterStarts(text).size(); }

std::string Shortened(const std::string& text, size_t max_width) {
  const std::vector<size_t> starts = CharacterStarts(text);
  if (starts.size() <= max_width) return text;
  const size_t head = max_width / 3;
  const size_t tail = max_width - head - 2;
  return text.substr(0, starts[head]) + ".." + text.substr(starts[starts.size() - tail]);
}

}  // namespace

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_[0].push_back(column.title);
}

void TextTable::AddRow(std::vector<std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = Shortened(Printable(cells[i]), columns_[i].max_width);
  }
  rows_.push_back(std::move(cells));
}

std::string TextTable::ToString() const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      text += columns_[i].align == Align::kLeft ? row[i] + padding : padding + row[i];
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace doppio::internal
