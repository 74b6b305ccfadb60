// Internal: questions about short lists.
#pragma once

#include <algorithm>
#include <iterator>

namespace doppio::internal {

template <class List, class Item>
bool Contains(const List& list, const Item& item) {
  return std::find(std::begin(list), std::end(list), item) != std::end(list);
}

}  // namespace doppio::internal
