#include "doppio/runtime/net/packed_weights.h"

#include "doppio/runtime/net/streams.h"

namespace doppio::internal {

const void* PackedWeights::OnGpu(int input, const Tensor& value, Device gpu, Streams& streams) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Tensor>& copy = on_gpu_[input];
  if (!copy) copy = resident_->On(gpu, value, streams);
  return copy->data();
}

std::byte* PackedWeights::FindOrPack(const Kernel::Packing& packing, Buffers buffers, Device device,
                                     Streams& streams) {
  if (packing.layout.empty()) return nullptr;
  for (int i = 0; i < packing.input_count; ++i) {
    if (!is_constant_[packing.input + i]) return nullptr;
  }
  const std::pair key = {device, packing.layout};
  std::unique_lock lock(mutex_);
  if (by_layout_.contains(key)) return by_layout_[key].data();
  lock.unlock();  // Packing is slow. If two threads do it at once, the first result stays.
  Memory packed(device);
  packed.Reserve(packing.bytes);
  buffers.packed = packed.data();
  packing.run(buffers);
  if (device.is_cuda()) streams.Wait();  // Other threads read it on streams of their own.
  lock.lock();
  return by_layout_.try_emplace(key, std::move(packed)).first->second.data();
}

}  // namespace doppio::internal
