// Internal: from an image of any size to the square of floats that a net takes.
#pragma once

#include <optional>

#include "doppio/workspace/input/image.h"

namespace doppio::internal {

struct PixelBox {
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

// The steps come in the order of the members.
struct ImageTransform {
  // A random part of 8% to all of the area becomes the square, as in the Inception paper. If none
  // is found in ten tries, the image is scaled and cropped as usual.
  bool random_area = false;

  // The shorter side gets a length from this range, or with `warp` both sides do.
  int64_t min_side = 0;
  int64_t max_side = 0;
  bool warp = false;
  bool only_enlarge = false;

  int64_t crop = 0;
  bool random_crop = false;  // Or else the centre.
  bool random_mirror = false;

  // Saturation, brightness and contrast each change by a factor within so much of 1.
  std::optional<std::array<float, 3>> jitter;
  // The standard deviation of AlexNet's noise along the principal components of ImageNet's colours.
  std::optional<float> lighting;

  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};

  // Makes [crop, crop, channels] of a box within the image. The random choices follow from `seed`.
  void Apply(const Image& image, PixelBox box, uint64_t seed, std::span<float> result) const;
};

}  // namespace doppio::internal
