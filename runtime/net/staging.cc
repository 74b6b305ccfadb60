#include "doppio/runtime/net/staging.h"

#include <cstring>

namespace doppio::internal {
namespace {

size_t PinnedBytes(const Staging::Transfer& transfer) {
  return transfer.from.device == transfer.to.device ? 0 : AlignUp(transfer.from.spec.bytes());
}

}  // namespace

void Staging::Queue(Stream& stream, std::vector<Transfer> transfers) {
  transfers_ = std::move(transfers);
  std::erase_if(transfers_, [](const Transfer& each) { return each.from.spec.bytes() == 0; });
  size_t needed = 0;
  for (const Transfer& transfer : transfers_) needed += PinnedBytes(transfer);
  if (needed > capacity_) {
    // Pinning takes milliseconds, so inputs that keep growing should seldom need it.
    const size_t capacity = std::max(needed, capacity_ + capacity_ / 2);
    pinned_ = Cuda().AllocatePinned(gpu_.index, capacity);
    capacity_ = capacity;
  }

  std::byte* pinned = pinned_.get();
  for (const Transfer& transfer : transfers_) {
    const auto& [from, to] = transfer;
    const size_t bytes = from.spec.bytes();
    const void* source = from.device.is_cuda() ? from.data : std::memcpy(pinned, from.data, bytes);
    stream.QueueCopy(source, to.device.is_cuda() ? to.data : pinned, bytes);
    pinned += PinnedBytes(transfer);
  }
}

void Staging::Finish() const {
  const std::byte* pinned = pinned_.get();
  for (const Transfer& transfer : transfers_) {
    if (!transfer.to.device.is_cuda())
      std::memcpy(transfer.to.data, pinned, transfer.to.spec.bytes());
    pinned += PinnedBytes(transfer);
  }
}

}  // namespace doppio::internal
