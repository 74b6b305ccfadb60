#include "doppio/kernels/conv/staging.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

StagedImages::StagedImages(const Window& window)
    : channels_(window.channels),
      channels_last_(window.channels_last || window.channels == 1),
      image_elements_(window.channels) {
  const auto unpadded = [](const Extent& e) { return e.pad_begin == 0 && e.reach() <= e.in; };
  in_place_ = channels_last_ && std::ranges::all_of(window.extents, unpadded);
  const std::array<Extent, 3> extents = window.ThreeExtents();
  for (size_t i = extents.size(); i-- > 0;) {
    const Extent& e = extents[i];
    // Along a line, gathering goes a pixel at a time, so it has to save more.
    const int64_t saving = i + 1 == extents.size() ? 4 : 1;
    const int64_t taps = Shape{e.out, e.kernel}.elements();
    const bool gathered = !in_place_ && e.reach() / saving > taps;
    const int64_t size = in_place_ ? e.in : gathered ? taps : e.reach();
    axes_[i] = {e, gathered, size, image_elements_};
    image_elements_ = Shape{size, image_elements_}.elements();
  }
}

size_t StagedImages::BufferBytes(int64_t images) const {
  return in_place_ ? 0
                   : internal::AlignUp(Shape{images, image_elements_}.elements() * sizeof(float));
}

int64_t StagedImages::Axis::SourceOf(int64_t position) const {
  if (!gathered) return position - source.pad_begin;
  return position / source.kernel * source.stride + position % source.kernel * source.dilation -
         source.pad_begin;
}

const float* StagedImages::Stage(const float* x, int64_t images, float* buffer) const {
  if (in_place_) return x;
  const int64_t width = axes_[2].size;
  const int64_t runs = internal::CeilDiv(width, kMaxRunPixels);
  const int64_t lines = images * axes_[0].size * axes_[1].size;
  ParallelForDynamic(lines * runs, width / runs * channels_, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      const auto [line, run] = std::div(i, runs);
      StageLine(x, line, {run * kMaxRunPixels, std::min((run + 1) * kMaxRunPixels, width)},
                buffer + line * width * channels_);
    }
  });
  return buffer;
}

void StagedImages::StageLine(const float* x, int64_t line, Interval pixels, float* to) const {
  const auto& [deep, down, across] = axes_;
  const auto [plane, staged_row] = std::div(line, down.size);
  const auto [image, staged_layer] = std::div(plane, deep.size);
  const int64_t layer = deep.SourceOf(staged_layer);
  const int64_t row = down.SourceOf(staged_row);
  const int64_t area = deep.source.in * down.source.in * across.source.in;
  const int64_t line_start = (layer * down.source.in + row) * across.source.in;
  const bool real = layer >= 0 && layer < deep.source.in && row >= 0 && row < down.source.in;

  int64_t done = pixels.begin;
  const int64_t length = across.gathered ? 1 : pixels.size();
  for (int64_t first = pixels.begin; real && first < pixels.end; first += length) {
    const int64_t start = across.SourceOf(first);
    const Interval inside = {across.source.Clamped(start), across.source.Clamped(start + length)};
    if (inside.size() == 0) continue;
    float* run = to + (first + inside.begin - start) * channels_;
    std::fill(to + done * channels_, run, 0.0F);
    const float* from = x + image * area * channels_;
    if (channels_last_) {
      std::copy_n(from + (line_start + inside.begin) * channels_, inside.size() * channels_, run);
    } else {
      transpose_(from + line_start + inside.begin, area, channels_, inside.size(), run, channels_);
    }
    done = first + inside.end - start;
  }
  std::fill(to + done * channels_, to + pixels.end * channels_, 0.0F);
}

std::array<WalkAxis, 4> StagedImages::WindowAxes(int64_t images) const {
  std::array<WalkAxis, 4> walk = {WalkAxis{images, image_elements_, 0}};
  for (size_t i = 0; i < axes_.size(); ++i)
    walk[i + 1] = {axes_[i].source.out, axes_[i].WindowStep(), 0};
  return walk;
}

std::vector<int64_t> StagedImages::TapOffsets() const {
  std::vector<int64_t> offsets;
  const auto& [deep, down, across] = axes_;
  for (int64_t z = 0; z < deep.source.kernel; ++z) {
    for (int64_t y = 0; y < down.source.kernel; ++y) {
      for (int64_t x = 0; x < across.source.kernel; ++x)
        offsets.push_back(z * deep.TapStep() + y * down.TapStep() + x * across.TapStep());
    }
  }
  return offsets;
}

}  // namespace doppio::ops
