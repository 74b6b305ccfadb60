#include "doppio/kernels/conv/staging.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/memory.h"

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
  // Longer lines are cut into runs, so that threads can share the single line of a 1-D signal.
  constexpr int64_t kMaxRunPixels = 1024;
  const int64_t run = std::min(axes_[2].size, kMaxRunPixels) * channels_;
  const int64_t elements = images * image_elements_;
  ParallelForDynamic(internal::CeilDiv(elements, run), run, [&](Share share) {
    StageRange(x, {share.begin * run, std::min(share.end * run, elements)},
               buffer + share.begin * run);
  });
  return buffer;
}

void StagedImages::StageRange(const float* x, Interval elements, float* to) const {
  const int64_t width = axes_[2].size;
  auto [line, first] = std::div(elements.begin / channels_, width);
  for (int64_t left = elements.size() / channels_; left > 0; ++line, first = 0) {
    const int64_t count = std::min(left, width - first);
    StageLine(x, line, {first, first + count}, to);
    to += count * channels_;
    left -= count;
  }
}

int64_t StagedImages::ElementsUnder(int64_t windows) const {
  int64_t elements = channels_;
  for (const Axis& axis : axes_) elements += (axis.source.kernel - 1) * axis.TapStep();
  // Each step to the next line, layer or image skips the gap after the one before.
  int64_t inner_windows = 1;
  int64_t inner_elements = 0;
  const std::array<WalkAxis, 4> walk = WindowAxes(windows);
  for (size_t i = walk.size(); i-- > 0;) {
    if (walk[i].size == 1) continue;
    const int64_t gap = std::max<int64_t>(walk[i].stride_a - inner_elements, 0);
    elements += internal::CeilDiv(windows - 1, inner_windows) * gap;
    inner_windows *= walk[i].size;
    inner_elements = walk[i].size * walk[i].stride_a;
  }
  return elements;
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

  float* done = to;
  const int64_t length = across.gathered ? 1 : pixels.size();
  for (int64_t first = pixels.begin; real && first < pixels.end; first += length) {
    const int64_t start = across.SourceOf(first);
    const Interval inside = {across.source.Clamped(start), across.source.Clamped(start + length)};
    if (inside.size() == 0) continue;
    float* run = to + (first - pixels.begin + inside.begin - start) * channels_;
    std::fill(done, run, 0.0F);
    const float* from = x + image * area * channels_;
    if (channels_last_) {
      std::copy_n(from + (line_start + inside.begin) * channels_, inside.size() * channels_, run);
    } else {
      transpose_(from + line_start + inside.begin, area, channels_, inside.size(), run, channels_);
    }
    done = run + inside.size() * channels_;
  }
  std::fill(done, to + pixels.size() * channels_, 0.0F);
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
