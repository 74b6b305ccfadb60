#include "doppio/benchmarks/benchmark_net/formula.h"

#include <charconv>
#include <cmath>

#include "doppio/base/error.h"
#include "doppio/base/text.h"

namespace doppio::benchmark_net {

// A minus must have a space before it, since a name may have a hyphen.
bool IsFormula(const std::string& text) {
  return text.find_first_of("()/,^%") == text.npos && text.find("**") == text.npos &&
         (text.find_first_of("+*") != text.npos || text.find(" -") != text.npos);
}

int64_t Evaluate(const std::string& formula,
                 const std::function<int64_t(const std::string&)>& size_of) {
  std::string terms = formula;
  for (size_t minus = 0; (minus = terms.find(" -", minus)) != terms.npos;)
    terms.replace(minus, 2, "+-1*");
  double sum = 0;  // Which cannot overflow.
  for (const std::string& term : internal::SplitList(terms, '+')) {
    double product = 1;
    for (const std::string& factor : internal::SplitList(term, '*')) {
      const char* end = factor.data() + factor.size();
      int64_t number = 0;
      const auto [stop, error] = std::from_chars(factor.data(), end, number);
      product *=
          static_cast<double>(error == std::errc() && stop == end ? number : size_of(factor));
    }
    sum += product;
  }
  Require(std::abs(sum) <= INT32_MAX, "the dimension '{}' would have the size {}", formula, sum);
  return static_cast<int64_t>(sum);
}

}  // namespace doppio::benchmark_net
