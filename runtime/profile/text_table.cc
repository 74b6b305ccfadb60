#include "doppio/runtime/profile/text_table.h"

#include <algorithm>
#include <numeric>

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

}  // namespace

std::string Shortened(const std::string& text, size_t max_width) {
  const std::vector<size_t> starts = CharacterStarts(text);
  if (starts.size() <= max_width) return text;
  const size_t head = max_width / 3;
  const size_t tail = max_width - head - 2;
  return text.substr(0, starts[head]) + ".." + text.substr(starts[starts.size() - tail]);
}

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_[0].push_back(Printable(column.title));
}

void TextTable::AddRow(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::ToString() const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::min(widths[i], columns_[i].max_width);
  const auto slack = [&](size_t i) {
    return widths[i] - std::min(widths[i], columns_[i].min_width);
  };
  for (size_t line = std::accumulate(widths.begin(), widths.end(), 2 * widths.size() - 2);
       line > kLineWidth; --line) {
    size_t loosest = 0;
    for (size_t i = 1; i < widths.size(); ++i) loosest = slack(i) > slack(loosest) ? i : loosest;
    if (slack(loosest) > 0) --widths[loosest];
  }

  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = columns_[i].shortened(row[i], widths[i]);
      const std::string padding(widths[i] - Width(cell), ' ');
      text += columns_[i].align == Align::kLeft ? cell + padding : padding + cell;
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace doppio::internal
