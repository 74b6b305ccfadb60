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
    CopyElement(bytes, source, place.a, target, place.b);
  });
}

}  // namespace doppio::ops::cuda
