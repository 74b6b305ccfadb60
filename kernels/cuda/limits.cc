#include "doppio/kernels/cuda/limits.h"

#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops::cuda {
namespace {

// Returns the best rate per second. `work(size)` queues work and returns its bytes or FLOPs; the
// size is doubled until the launch overhead is negligible.
double BestRate(internal::Stream& stream, int most, const std::function<double(int)>& work) {
  constexpr double kLongEnoughMs = 0.25;
  double best = 0;
  for (int size = 1, trials = 0; trials < 5;) {
    work(size);  // Also loads the kernel, and keeps the GPU busy while the next is queued.
    stream.Mark(0);
    const double amount = work(size);
    stream.Mark(1);
    stream.Wait();
    const double ms = stream.MillisecondsBetween(0, 1);
    if (ms < kLongEnoughMs && size < most) {
      size *= 2;
      continue;
    }
    best = std::max(best, 1e3 * amount / ms);
    ++trials;
  }
  return best;
}

}  // namespace

Limits MeasureLimits(internal::Gpus& gpus, int index) {
  const Device device = {DeviceType::kCuda, index};
  const std::shared_ptr<internal::Stream> stream = gpus.NewStream(index);
  stream->Follow(nullptr);
  const internal::EnteredStream entered(*stream);
  internal::Allocation block;
  size_t capacity = 0;
  const double bandwidth = BestRate(*stream, 256, [&](int mebibytes) {
    const size_t bytes = static_cast<size_t>(mebibytes) << 20;
    if (capacity < 2 * bytes) {
      if (capacity > 0) gpus.Free(index, block);
      block = gpus.Allocate(index, capacity = 2 * bytes);
    }
    gpus.Copy(device, block.data, device, block.data + bytes, bytes);
    return 2.0 * static_cast<double>(bytes);
  });
  const double flops = BestRate(*stream, 1 << 16, [&](int steps) {
    return MultiplyAdd(static_cast<internal::CudaStream&>(*stream).queue(), steps,
                       reinterpret_cast<float*>(block.data));
  });
  gpus.Free(index, block);
  return {device, flops, {{"DRAM", 0, bandwidth}}};
}

}  // namespace doppio::ops::cuda
