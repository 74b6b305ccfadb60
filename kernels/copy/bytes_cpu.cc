#include <cstring>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Calls `body(offset, count)` on ranges of whole cache lines.
template <class Body>
void ForByteRanges(size_t bytes, const Body& body) {
  constexpr size_t kLine = internal::kAlignment;
  if (bytes == 0) return;
  ParallelForDynamic(static_cast<int64_t>(internal::AlignUp(bytes) / kLine), kLine / sizeof(float),
                     [&](Share share) {
                       const size_t begin = share.begin * kLine;
                       body(begin, std::min(share.end * kLine, bytes) - begin);
                     });
}

}  // namespace

Kernel PrepareZeros(size_t bytes, const CpuDevice&) {
  return {"zeros", [bytes](const Buffers& io) {
            ForByteRanges(bytes, [&](size_t offset, size_t count) {
              std::memset(io.out<std::byte>(0) + offset, 0, count);
            });
          }};
}

Kernel PrepareCopy(size_t bytes, const CpuDevice&) {
  return {"copy", [bytes](const Buffers& io) {
            if (io.inputs[0] == io.outputs[0]) return;
            ForByteRanges(bytes, [&](size_t offset, size_t count) {
              std::memcpy(io.out<std::byte>(0) + offset, io.in<std::byte>(0) + offset, count);
            });
          }};
}

}  // namespace doppio::ops
