#include <array>

#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/copy/element.h"
#include "doppio/kernels/cuda/map.cuh"

namespace doppio::ops::cuda {

template <class Bits>
void FillBits(const Queue& queue, int64_t count, Bits value, const Bits* given, Bits* y) {
  Map<Bits>(queue, count, [=] __device__(PackRange<Bits> at) {
    at.Store(Pack<Bits>::Filled(given != nullptr ? *given : value), y);
  });
}

template void FillBits(const Queue&, int64_t, uint8_t, const uint8_t*, uint8_t*);
template void FillBits(const Queue&, int64_t, uint16_t, const uint16_t*, uint16_t*);
template void FillBits(const Queue&, int64_t, uint32_t, const uint32_t*, uint32_t*);
template void FillBits(const Queue&, int64_t, uint64_t, const uint64_t*, uint64_t*);

void CopyStrided(const Queue& queue, int64_t count, const Indexer& indexer, size_t bytes,
                 const void* source, void* target) {
  ForEach(queue, count, [=] __device__(int64_t i) {
    const Indexer::Offsets place = indexer.At(i);
    if (bytes != sizeof(int4)) return CopyElement(bytes, source, place.a, target, place.b);
    static_cast<int4*>(target)[place.b] = static_cast<const int4*>(source)[place.a];
  });
}

void WriteBytes(const Queue& queue, const void* source, size_t bytes, void* target) {
  std::array<uint8_t, 256> piece = {};
  for (size_t done = 0; done < bytes; done += piece.size()) {
    const size_t count = std::min(piece.size(), bytes - done);
    std::copy_n(static_cast<const uint8_t*>(source) + done, count, piece.begin());
    uint8_t* const to = static_cast<uint8_t*>(target) + done;
    ForEach(queue, static_cast<int64_t>(count), [=] __device__(int64_t i) { to[i] = piece[i]; });
  }
}

}  // namespace doppio::ops::cuda
