// A thread takes one pixel.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/image/clamped_to_byte.h"
#include "doppio/operators/image/stylizer_kernels.h"

namespace doppio::ops::cuda {

void UnpackPixels(const Queue& queue, int64_t images, int64_t area, const uint8_t* pixels,
                  const float* mean, const float* noise, int64_t noise_size, float* planes) {
  const Divider per_image(area);
  const Divider period(noise_size);
  ForEach(queue, images * area, [=] __device__(int64_t i) {
    const Divider::Result at = per_image.Divide(i);
    const Pack<uint8_t, 4> pixel = ElementRange<4>{4 * i, 4}.Load(pixels);
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
      planes[(3 * at.quotient + channel) * area + at.remainder] =
          static_cast<float>(pixel[channel]) - mean[channel] +
          noise[period.Divide(3 * at.remainder + channel).remainder];
    }
  });
}

void PackPixels(const Queue& queue, int64_t images, int64_t area, const float* planes,
                const float* mean, uint8_t* pixels) {
  const Divider per_image(area);
  ForEach(queue, images * area, [=] __device__(int64_t i) {
    const Divider::Result at = per_image.Divide(i);
    const float* first = planes + 3 * at.quotient * area + at.remainder;
    const auto byte = [&](int channel) -> uint8_t {
      return channel < 3 ? ClampedToByte(first[channel * area] + mean[channel]) : 255;
    };
    ElementRange<4>{4 * i, 4}.Store(Pack<uint8_t, 4>::Of(byte), pixels);
  });
}

}  // namespace doppio::ops::cuda
