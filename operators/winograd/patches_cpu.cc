#include "doppio/operators/winograd/patches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/winograd/patches_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/transpose-inl.h"
#include "doppio/operators/strips/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The part of a patch that the image has.
struct Overlap {
  HWY_INLINE Overlap(const Planes& planes, const Patch& patch)
      : rows(Inside(patch.top, patch.rows, planes.down, planes.height)),
        columns(Inside(patch.left, patch.columns, planes.across, planes.width)),
        channels(std::min(kStrip, planes.channels - patch.channel)),
        row_stride(planes.down * planes.width * planes.pixel_stride),
        column_stride(planes.across * planes.pixel_stride),
        first(planes.Offset(patch.image, patch.top, patch.left) +
              patch.channel * planes.channel_stride),
        whole(rows.size() == patch.rows && columns.size() == patch.columns && channels == kStrip) {
    if (columns.size() == 0) rows = {};
  }

  // Calls `visit(offset in the image, offset in the buffer)` on the first pixel of each row.
  template <class Visit>
  HWY_INLINE void ForEachRow(const Patch& patch, const Visit& visit) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      visit(first + row * row_stride + columns.begin * column_stride,
            (row * patch.columns + columns.begin) * kStrip);
    }
  }

  // The same on the lanes of each pixel.
  template <class Visit>
  HWY_INLINE void ForEachLanes(const Patch& patch, const Visit& visit) const {
    ForEachVector<float>(0, channels, [&](auto lanes) HWY_ATTR {
      ForEachRow(patch, [&](int64_t in_image, int64_t in_buffer) HWY_ATTR {
        for (int64_t i = 0; i < columns.size(); ++i)
          visit(lanes, in_image + i * column_stride, in_buffer + i * kStrip);
      });
    });
  }

  // And on each element.
  template <class Visit>
  HWY_INLINE void ForEachElement(const Patch& patch, int64_t channel_stride,
                                 const Visit& visit) const {
    ForEachRow(patch, [&](int64_t in_image, int64_t in_buffer) HWY_ATTR {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < columns.size(); ++i)
          visit(in_image + c * channel_stride + i * column_stride, in_buffer + i * kStrip + c);
      }
    });
  }

  // The next strip of planes comes next, in runs too short and too many for the hardware to
  // foresee.
  HWY_INLINE void PrefetchNextStrip(const float* row, int64_t plane) const {
    for (int64_t c = kStrip; c < 2 * kStrip; ++c) {
      for (int64_t i = 0; i < columns.size() * column_stride; i += kStrip)
        __builtin_prefetch(row + c * plane + i, 0, 2);
    }
  }

  Interval rows;
  Interval columns;
  int64_t channels;
  int64_t row_stride;
  int64_t column_stride;
  int64_t first;
  bool whole;
};

HWY_FLATTEN StripGrid<const float> ReadPatch(const Planes& planes, const float* data,
                                             const Patch& given, float* buffer) {
  const Patch patch = given;
  const Overlap overlap(planes, patch);
  const int64_t plane = planes.channel_stride;
  if (overlap.whole && plane == 1)
    return {data + overlap.first, overlap.row_stride, overlap.column_stride};
  if (!overlap.whole) {
    for (int64_t i = 0; i < patch.rows * patch.columns * kStrip; i += kLanes<float>)
      Whole<float>{i}.Store(Splat(0.0F), buffer);
  }
  if (plane == 1) {
    overlap.ForEachLanes(patch, [=](auto lanes, int64_t from, int64_t to) HWY_ATTR {
      Whole<float>{lanes.index}.Store(lanes.Load(data + from), buffer + to);
    });
  } else if (overlap.column_stride == 1) {
    overlap.ForEachRow(patch, [&](int64_t from, int64_t to) HWY_ATTR {
      overlap.PrefetchNextStrip(data + from, plane);
      Transpose(data + from, plane, overlap.channels, overlap.columns.size(), buffer + to, kStrip);
    });
  } else {
    overlap.ForEachElement(patch, plane,
                           [=](int64_t from, int64_t to) { buffer[to] = data[from]; });
  }
  return {buffer, patch.columns * kStrip, kStrip};
}

HWY_FLATTEN void WritePatch(const Planes& planes, float* buffer, const Patch& given,
                            const Epilogue& whole, float* data) {
  const Patch patch = given;
  const Overlap overlap(planes, patch);
  const int64_t plane = planes.channel_stride;
  const Epilogue epilogue = whole.From(patch.channel, 0);
  if (plane == 1 || epilogue.shift != nullptr || epilogue.clamp) {
    overlap.ForEachLanes(patch, [=](auto lanes, int64_t to, int64_t from) HWY_ATTR {
      lanes.Store(Finished(lanes.Load(buffer + from), epilogue, lanes, to),
                  plane == 1 ? data + to : buffer + from);
    });
  }
  if (plane == 1) return;
  if (overlap.column_stride == 1) {
    overlap.ForEachRow(patch, [&](int64_t to, int64_t from) HWY_ATTR {
      overlap.PrefetchNextStrip(data + to, plane);
      Transpose(buffer + from, kStrip, overlap.columns.size(), overlap.channels, data + to, plane);
    });
  } else {
    overlap.ForEachElement(patch, plane,
                           [=](int64_t to, int64_t from) { data[to] = buffer[from]; });
  }
}

PatchFunctions GetPatchFunctions() { return {&ReadPatch, &WritePatch}; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetPatchFunctions);

PatchFunctions ChoosePatchFunctions() { return HWY_DYNAMIC_DISPATCH(GetPatchFunctions)(); }

}  // namespace doppio::ops
#endif
