// Internal: columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace doppio::internal {

class TextTable {
 public:
  enum class Align : bool { kLeft, kRight };

  struct Column {
    std::string title;
    Align align = Align::kRight;
    // A longer cell loses its middle, since names tend to differ at their ends.
    size_t max_width = std::string::npos;
  };

  explicit TextTable(std::vector<Column> columns);

  // One cell for each column. Control characters are escaped.
  void AddRow(std::vector<std::string> cells);

  std::string ToString() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace doppio::internal
