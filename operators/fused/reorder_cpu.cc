#include "doppio/operators/fused/reorder.h"
#include "doppio/operators/movement/transpose.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

// In bands across the longer side, so that both what is read and what is written stay in the cache.
Kernel PrepareTransposes(const Matrices& m) {
  return {"transpose", [m, transpose = ChooseTranspose()](const Buffers& io) {
            const bool tall = m.rows > m.columns;
            const int64_t breadth = std::min(m.rows, m.columns);
            const int64_t length = std::max(m.rows, m.columns);
            const int64_t band = std::max<int64_t>(4096 / breadth / 16, 1) * 16;
            const int64_t bands = internal::CeilDiv(length, band);
            ParallelFor(m.count * bands, band * breadth, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                const int64_t first = i % bands * band;
                const int64_t size = std::min(band, length - first);
                const float* from = io.in<float>(0) + i / bands * length * breadth;
                float* to = io.out<float>(0) + i / bands * length * breadth;
                if (breadth == 1) {
                  std::copy_n(from + first, size, to + first);
                } else if (tall) {
                  transpose(from + first * breadth, breadth, size, breadth, to + first, length);
                } else {
                  transpose(from + first, length, breadth, size, to + first * breadth, breadth);
                }
              }
            });
          }};
}

}  // namespace doppio::ops
