// What either device says of bad segments.
#pragma once

#include "doppio/base/error.h"

namespace doppio::ops {

[[noreturn]] inline void RefuseSegmentId(int64_t row, int64_t id, int64_t segments) {
  Require(id >= 0, "segment id {} at position {} is negative", id, row);
  Fail("segment id {} at position {} is outside the {} segments", id, row, segments);
}

[[noreturn]] inline void RefuseSortedId(int64_t row, int64_t id) {
  Fail("segment id {} at position {} is out of turn: ids go up from 0 without gaps", id, row);
}

[[noreturn]] inline void RefuseLongSegment(int64_t segment, int64_t length, int64_t weights) {
  Fail("length {} at position {} is above the {} weights", length, segment, weights);
}

}  // namespace doppio::ops
