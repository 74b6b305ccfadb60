#include "doppio/operators/builtin.h"

#include <array>

#include "doppio/operators/catalogue.h"

namespace doppio::ops {
namespace {

template <class... Op>
struct Table {
  static constexpr std::array kEntries = {internal::Entry<Op>(!requires { Op::kImpure; })...};
};

}  // namespace

// A constant table, so nothing runs before main and the linker drops no operator.
std::span<const internal::OpEntry> BuiltinOperators() { return Catalogue<Table>::kEntries; }

}  // namespace doppio::ops
