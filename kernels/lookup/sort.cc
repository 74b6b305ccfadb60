#include "doppio/kernels/lookup/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

namespace doppio::ops {

// A radix sort from the lowest digit up, on only the bits in which the keys differ.
std::span<const KeyedPosition> SortPositions(IndexType type, const void* keys, int64_t count,
                                             std::byte* scratch) {
  if (count == 0) return {};
  std::span from(reinterpret_cast<KeyedPosition*>(scratch), count);
  std::span to(from.data() + count, count);
  int64_t least = std::numeric_limits<int64_t>::max();
  int64_t greatest = std::numeric_limits<int64_t>::min();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t key = type.At(keys, i);
    from[i] = {key, i};
    least = std::min(least, key);
    greatest = std::max(greatest, key);
  }
  const auto distance = [least](int64_t key) {
    return static_cast<uint64_t>(key) - static_cast<uint64_t>(least);
  };
  // Few keys take short digits, since each pass goes over all values of a digit.
  constexpr int kMostBits = 11;
  const int bits = std::min<int>(kMostBits, std::bit_width<uint64_t>(count));
  const size_t digits = size_t{1} << bits;
  std::array<int64_t, size_t{1} << kMostBits> starts;
  for (int shift = 0; shift < 64 && distance(greatest) >> shift != 0; shift += bits) {
    const auto digit = [&](int64_t key) { return distance(key) >> shift & (digits - 1); };
    std::fill_n(starts.begin(), digits, 0);
    for (const KeyedPosition& item : from) ++starts[digit(item.key)];
    std::exclusive_scan(starts.begin(), starts.begin() + digits, starts.begin(), int64_t{0});
    for (const KeyedPosition item : from) to[starts[digit(item.key)]++] = item;
    std::swap(from, to);
  }
  return from;
}

}  // namespace doppio::ops
