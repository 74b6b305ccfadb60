#include "doppio/operators/movement/upsamplings.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

// A frame that repeats the one before it is copied while that is still in the cache.
Kernel ResizeNearest3D::PrepareFrames(const Passes& passes, const CpuDevice& cpu) {
  const AxisMap& down = passes.frames.down;
  const AxisMap& across = passes.frames.across;
  const auto run = [resize = Resampler::Cpu({1, down, across, 1}, cpu), time = passes.time,
                    in_area = down.in * across.in](const Buffers& io) {
    const int64_t area = time.inner;
    ParallelForDynamic(time.planes * time.down.out, area, [&](Share share) {
      const void* previous = nullptr;
      for (int64_t frame = share.begin; frame < share.end; ++frame) {
        const int64_t source =
            frame / time.down.out * time.down.in + time.down.SourceOf(frame % time.down.out);
        const void* x = io.in<float>(0) + source * in_area;
        float* y = io.out<float>(0) + frame * area;
        if (x == std::exchange(previous, x)) {
          std::copy_n(y - area, area, y);
        } else {
          void* result = y;
          resize.run({{&x, 1}, {&result, 1}});
        }
      }
    });
  };
  return {"rows", run};
}

}  // namespace doppio::ops
