// What either device says of bad features.
#pragma once

#include "doppio/base/error.h"

namespace doppio::ops {

[[noreturn]] inline void RefuseRange(int64_t range, int64_t start, int64_t length, int64_t size) {
  Fail("range {} takes {} elements from {} on, but there are {}", range, length, start, size);
}

[[noreturn]] inline void RefuseLongSample(int64_t sample) {
  Fail("sample {} has too many elements for a length of int32", sample);
}

[[noreturn]] inline void RefuseSkipped(int64_t skipped, int64_t limit) {
  Fail("{} samples have a negative key, and max_skipped_indices is {}", skipped, limit);
}

}  // namespace doppio::ops
