#include "doppio/operators/linear/einsum_equation.h"

#include "doppio/base/text.h"

namespace doppio::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

bool IsEinsumLetter(char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); }

// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
std::string LabelsOfTerm(std::string_view term, int hidden) {
  const size_t dots = term.find(kEllipsis);
  std::string labels(term);
  if (dots != term.npos) labels.erase(dots, kEllipsis.size());
  Require(std::ranges::all_of(labels, IsEinsumLetter),
          "the term '{}' may have only letters and one ellipsis", internal::Printable(term));
  for (char label = 0; dots != term.npos && label < hidden; ++label) labels.insert(dots, 1, label);
  return labels;
}

}  // namespace

EinsumEquation EinsumEquation::Parse(std::string_view text, const Specs& io) {
  std::string left(text);
  std::erase(left, ' ');
  std::optional<std::string> right;
  if (const size_t arrow = left.find("->"); arrow != left.npos) {
    right = left.substr(arrow + 2);
    left.resize(arrow);
  }
  const int64_t terms = std::ranges::count(left, ',') + 1;
  Require(terms == io.input_count(), "the equation has {} terms, but there are {} inputs", terms,
          io.input_count());

  EinsumEquation equation;
  equation.sizes.fill(1);
  std::array<int, 128> uses = {};
  int most_hidden = 0;
  std::string_view rest = left;
  for (int i = 0; i < io.input_count(); ++i) {
    const InputSpec x = io.input(i);
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    const auto hidden =
        static_cast<int>(x.shape.rank() - std::ranges::count_if(term, IsEinsumLetter));
    const std::string& labels = equation.inputs.emplace_back(LabelsOfTerm(term, hidden));
    Require(std::ssize(labels) == x.shape.rank(), "the term '{}' does not fit {}", term, x);
    most_hidden = std::max(most_hidden, hidden);
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      const char label = labels[axis];
      Require(x.shape[axis] == x.shape[static_cast<int>(labels.find(label))],
              "the axes '{}' of {} differ in size", label, x);
      int64_t& size = equation.sizes[label];
      if (size == 1) size = x.shape[axis];
      Require(x.shape[axis] == size || x.shape[axis] == 1,
              "axis {} of {} does not match the {} of an earlier input", axis, x, size);
      ++uses[label];
    }
  }

  equation.output = LabelsOfTerm(right ? *right : kEllipsis, most_hidden);
  for (char label = 'A'; !right && label <= 'z'; ++label) {
    if (uses[label] == 1) equation.output += label;
  }
  for (const char label : equation.output) {
    Require(uses[label] > 0 && std::ranges::count(equation.output, label) == 1,
            "the output's axis '{}' must be in an input, and in the output only once", label);
  }
  return equation;
}

Shape EinsumEquation::ShapeOf(std::string_view labels) const {
  Integers dims;
  dims.reserve(labels.size());
  for (const char label : labels) dims.push_back(sizes[label]);
  return Shape(dims);
}

}  // namespace doppio::ops
