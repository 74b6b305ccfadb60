#include "doppio/workspace/input/image_transform.h"

#include <cmath>
#include <numbers>

#include "doppio/runtime/net/step.h"

namespace doppio::internal {
namespace {

// SplitMix64. The standard library's distributions differ between its versions.
class RandomChoices {
 public:
  explicit RandomChoices(uint64_t seed) : state_(seed) {}

  // Both ends can come up.
  int64_t Integer(int64_t min, int64_t max) {
    return min + static_cast<int64_t>(Bits() % static_cast<uint64_t>(max - min + 1));
  }
  double Uniform(double min, double max) {
    return min + (max - min) * static_cast<double>(Bits() >> 11) * 0x1p-53;
  }
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform(0, 1)));
    return radius * std::cos(Uniform(0, 2 * std::numbers::pi));
  }

 private:
  uint64_t Bits() { return MixBits(state_ += 0x9e3779b97f4a7c15); }

  uint64_t state_;
};

// Along one axis, which pixels of the image each pixel of the result covers, and how much of them.
// Their weighted sum is OpenCV's INTER_AREA.
class Coverage {
 public:
  // `size` pixels from `start` on are scaled to `scaled`, of which `count` from `offset` are kept.
  Coverage(int64_t start, int64_t size, int64_t scaled, int64_t offset, int64_t count) {
    const double ratio = static_cast<double>(size) / static_cast<double>(scaled);
    bounds_.push_back(0);
    for (int64_t i = offset; i < offset + count; ++i) {
      const double from = static_cast<double>(i) * ratio;
      const double to = static_cast<double>(i + 1) * ratio;
      auto pixel = std::min(static_cast<int64_t>(from), size - 1);
      first_.push_back(start + pixel);
      do {
        const auto edge = static_cast<double>(pixel);
        const double covered = std::min(to, edge + 1) - std::max(from, edge);
        weights_.push_back(static_cast<float>(covered / (to - from)));
      } while (++pixel < size && static_cast<double>(pixel) < to);
      bounds_.push_back(weights_.size());
      end_ = std::max(end_, start + pixel);
    }
  }

  int64_t count() const { return std::ssize(first_); }
  int64_t first(int64_t i) const { return first_[i]; }
  // After the last pixel that any covers.
  int64_t end() const { return end_; }
  std::span<const float> weights(int64_t i) const {
    return {weights_.data() + bounds_[i], weights_.data() + bounds_[i + 1]};
  }

 private:
  std::vector<int64_t> first_;
  std::vector<size_t> bounds_;
  std::vector<float> weights_;
  int64_t end_ = 0;
};

// Only what the crop keeps is computed. It is rounded, since Caffe2 scales to 8 bits.
template <int kChannels>
void ResampleByArea(const Image& image, const Coverage& rows, const Coverage& columns, bool mirror,
                    float* result) {
  const int64_t left = columns.first(0);
  const int64_t length = (columns.end() - left) * kChannels;
  const int64_t width = columns.count();
  std::vector<float> line(length);
  float* const sums = line.data();
  for (int64_t y = 0; y < rows.count(); ++y, result += width * kChannels) {
    std::ranges::fill(line, 0.0F);
    for (int64_t source = rows.first(y); const float weight : rows.weights(y)) {
      const uint8_t* pixels = image.row(source++) + left * kChannels;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) sums[i] += weight * static_cast<float>(pixels[i]);
    }
    for (int64_t x = 0; x < width; ++x) {
      std::array<float, kChannels> pixel = {};
      const float* source = sums + (columns.first(x) - left) * kChannels;
      for (const float weight : columns.weights(x)) {
#pragma GCC unroll 3
        for (int c = 0; c < kChannels; ++c) pixel[c] += weight * source[c];
        source += kChannels;
      }
      float* target = result + (mirror ? width - 1 - x : x) * kChannels;
#pragma GCC unroll 3
      for (int c = 0; c < kChannels; ++c) target[c] = RoundPixel(pixel[c]);
    }
  }
}

std::optional<PixelBox> RandomArea(const PixelBox& box, RandomChoices& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = random.Uniform(0.08, 1) * static_cast<double>(box.height * box.width);
    const double aspect = random.Uniform(3.0 / 4, 4.0 / 3);
    const auto height = static_cast<int64_t>(std::sqrt(area / aspect));
    const auto width = static_cast<int64_t>(std::sqrt(area * aspect));
    if (height < 1 || height > box.height || width < 1 || width > box.width) continue;
    return PixelBox{box.top + random.Integer(0, box.height - height),
                    box.left + random.Integer(0, box.width - width), height, width};
  }
  return std::nullopt;
}

// The height and the width that the box is scaled to.
std::pair<int64_t, int64_t> ScaledSize(const ImageTransform& transform, const PixelBox& box,
                                       RandomChoices& random) {
  const int64_t side = random.Integer(transform.min_side, transform.max_side);
  const int64_t shorter = std::min(box.height, box.width);
  if (transform.only_enlarge && shorter >= side) return {box.height, box.width};
  if (transform.warp) return {side, side};
  return {box.height * side / shorter, box.width * side / shorter};
}

float Luma(const float* pixel) {
  return kLumaWeights[0] * pixel[0] + kLumaWeights[1] * pixel[1] + kLumaWeights[2] * pixel[2];
}

// Saturation moves a pixel away from its own grey, contrast from the image's, and brightness from
// black. None changes the grey that another uses other than in proportion, so they commute.
void JitterColors(const std::array<float, 3>& ranges, RandomChoices& random,
                  std::span<float> pixels) {
  const auto factor = [&](float range) {
    return 1 + static_cast<float>(random.Uniform(-range, range));
  };
  const float saturation = factor(ranges[0]);
  const float brightness = factor(ranges[1]);
  const float contrast = factor(ranges[2]);
  double total = 0;
  for (size_t i = 0; i < pixels.size(); i += 3) total += Luma(&pixels[i]);
  const auto mean = static_cast<float>(3 * total / static_cast<double>(pixels.size()));
  for (size_t i = 0; i < pixels.size(); i += 3) {
    const float grey = Luma(&pixels[i]);
    for (float& value : pixels.subspan(i, 3))
      value = brightness * (mean + contrast * (grey + saturation * (value - grey) - mean));
  }
}

// What is added to blue, green and red.
std::array<float, 3> LightingShift(float deviation, RandomChoices& random) {
  struct Component {
    double eigenvalue;
    std::array<double, 3> direction;
  };
  constexpr std::array<Component, 3> kComponents = {{{0.2175, {-0.5836, -0.5808, -0.5675}},
                                                     {0.0188, {-0.6948, -0.0045, 0.7192}},
                                                     {0.0045, {0.4203, -0.8140, 0.4009}}}};
  std::array<float, 3> shift = {};
  for (const auto& [eigenvalue, direction] : kComponents) {
    const double length = 255 * eigenvalue * deviation * random.Normal();
    for (int c = 0; c < 3; ++c) shift[c] += static_cast<float>(length * direction[c]);
  }
  return shift;
}

}  // namespace

void ImageTransform::Apply(const Image& image, PixelBox box, uint64_t seed,
                           std::span<float> result) const {
  RandomChoices random(seed);
  const std::optional<PixelBox> area = random_area ? RandomArea(box, random) : std::nullopt;
  box = area.value_or(box);
  const auto [height, width] = area ? std::pair(crop, crop) : ScaledSize(*this, box, random);
  const auto offset = [&](int64_t size) {
    return random_crop ? random.Integer(0, size - crop) : (size - crop) / 2;
  };
  const Coverage rows(box.top, box.height, height, offset(height), crop);
  const Coverage columns(box.left, box.width, width, offset(width), crop);
  const bool mirror = random_mirror && random.Integer(0, 1) == 1;
  const bool color = image.channels() == 3;
  (color ? ResampleByArea<3> : ResampleByArea<1>)(image, rows, columns, mirror, result.data());

  if (color && jitter) JitterColors(*jitter, random, result);
  std::array<float, 3> shift = {};
  if (color && lighting) shift = LightingShift(*lighting, random);
  // With each channel's numbers repeated along a row, the loop is a plain one.
  const int64_t length = crop * image.channels();
  std::vector<float> subtract(length);
  std::vector<float> multiply(length);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t c = color ? i % 3 : 0;
    subtract[i] = mean[c] - shift[c];
    multiply[i] = 1 / std[c];
  }
  for (int64_t y = 0; y < crop; ++y) {
    float* row = result.data() + y * length;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) row[i] = (row[i] - subtract[i]) * multiply[i];
  }
}

}  // namespace doppio::internal
