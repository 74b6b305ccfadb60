// The formulas that exporters give as the names of dimensions: sums of products, as in "2*n + 1".
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace doppio::benchmark_net {

// False for a plain name, and for anything with brackets or a division.
bool IsFormula(const std::string& text);

// Throws if the result is too large for a size.
int64_t Evaluate(const std::string& formula,
                 const std::function<int64_t(const std::string& name)>& size_of);

}  // namespace doppio::benchmark_net
