// Internal: columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace doppio::internal {

constexpr size_t kLineWidth = 100;

// A longer text loses its middle, since names tend to differ at their ends.
std::string Shortened(const std::string& text, size_t max_width);

class TextTable {
 public:
  enum class Align : bool { kLeft, kRight };

  struct Column {
    std::string title;
    Align align = Align::kRight;
    size_t max_width = std::string::npos;
    // A column that has this may be narrowed to it, to fit the line.
    size_t min_width = std::string::npos;
    std::string (*shortened)(const std::string& text, size_t max_width) = Shortened;
  };

  explicit TextTable(std::vector<Column> columns);

  // One cell for each column. Control characters are escaped.
  void AddRow(std::vector<std::string> cells);

  // In 100 columns, if narrowing can do that.
  std::string ToString() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace doppio::internal
