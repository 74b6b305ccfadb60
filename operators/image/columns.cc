#include "doppio/operators/image/columns.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Images of [planes, height, width, inner], and their columns. For NCHW those are [planes, taps,
// windows], and for NHWC [planes, windows, taps, inner].
class ImageColumns {
 public:
  ImageColumns(const WindowArgs& args, const InputSpec& image) {
    Require(image.shape.rank() == 4, "the image {} must have 4 dimensions", image);
    const std::optional<Shape> kernel = args.KernelSizes(2);
    Require(kernel.has_value(), "needs `kernel`, or `kernel_h` and `kernel_w`");
    const Window window = args.Slide(image, *kernel);
    shape_ = window.OutputShape(kernel->Append({window.channels}).elements());
    planes_ = window.planes();
    inner_ = window.inner();
    down_ = window.extents[0];
    across_ = window.extents[1];
    windows_first_ = window.channels_last;
  }

  const Shape& shape() const { return shape_; }

  void Gather(const float* image, float* columns) const {
    ParallelForDynamic(planes_ * down_.out, across_.out * taps() * inner_, [&](Share share) {
      for (int64_t line = share.begin; line < share.end; ++line) {
        const int64_t plane = line / down_.out;
        const int64_t window = line % down_.out;
        for (int64_t tap = 0; tap < down_.kernel; ++tap) {
          const int64_t row = window * down_.stride + tap * down_.dilation - down_.pad_begin;
          const bool real = InRange(row, down_.in);
          const int64_t first = (plane * down_.in + row) * across_.in * inner_;
          const auto copy = [&](int64_t to, int64_t from, int64_t step, int64_t count) {
            if (step == 1) return void(std::copy_n(image + first + from, count, columns + to));
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; ++i) columns[to + i] = image[first + from + i * step];
          };
          ForEachRun(plane, window, tap, real, copy,
                     [&](int64_t to, int64_t count) { std::fill_n(columns + to, count, 0.0F); });
        }
      }
    });
  }

  // Each row of the image collects its terms, so no two threads add to one element.
  void AddBack(const float* columns, float* image) const {
    const int64_t length = across_.in * inner_;
    const int64_t terms = std::min(taps(), internal::kElementsPerThread);
    ParallelForDynamic(planes_ * down_.in, length * terms, [&](Share share) {
      for (int64_t line = share.begin; line < share.end; ++line) {
        float* row = image + line * length;
        std::fill_n(row, length, 0.0F);
        const auto add = [&](int64_t from, int64_t to, int64_t step, int64_t count) {
          if (step == 1) {
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) row[to + i] += columns[from + i];
          } else {
            for (int64_t i = 0; i < count; ++i) row[to + i * step] += columns[from + i];
          }
        };
        int64_t start = line % down_.in + down_.pad_begin;
        for (int64_t tap = 0; tap < down_.kernel && start >= 0; ++tap, start -= down_.dilation) {
          if (start % down_.stride != 0 || start / down_.stride >= down_.out) continue;
          ForEachRun(line / down_.in, start / down_.stride, tap, true, add,
                     [](int64_t, int64_t) {});
        }
      }
    });
  }

 private:
  int64_t taps() const { return down_.kernel * across_.kernel; }

  // Of the positions `start + i * step` for i below `count`, those that are in a row.
  Interval WithinRow(int64_t start, int64_t step, int64_t count) const {
    if (start >= 0 && start + (count - 1) * step < across_.in) return {0, count};
    const auto before = [&](int64_t column) {
      const int64_t distance = std::max<int64_t>(column - start, 0);
      return std::min(step == 1 ? distance : internal::CeilDiv(distance, step), count);
    };
    return {before(0), before(across_.in)};
  }

  // Goes over one row of taps in one row of windows, in runs that are consecutive in the columns.
  // It calls `pixels(offset in the columns, offset in the image's row, step there, count)`, and
  // `padding(offset in the columns, count)`. The whole row is padding unless it is `real`.
  void ForEachRun(int64_t plane, int64_t window, int64_t tap, bool real, const auto& pixels,
                  const auto& padding) const {
    const auto run = [&](int64_t offset, int64_t start, int64_t step, int64_t count) {
      const Interval inside = real ? WithinRow(start, step, count) : Interval{0, 0};
      if (inside.begin > 0) padding(offset * inner_, inside.begin * inner_);
      if (inside.end < count)
        padding((offset + inside.end) * inner_, (count - inside.end) * inner_);
      // With several channels, a step leaves gaps between whole pixels.
      const bool together = inner_ == 1 || step == 1;
      const int64_t length = together ? inside.size() : 1;
      for (int64_t i = inside.begin; i < inside.end; i += length)
        pixels((offset + i) * inner_, (start + i * step) * inner_, together ? step : 1,
               length * inner_);
    };
    const Extent& e = across_;
    if (windows_first_) {
      const int64_t first = (plane * down_.out + window) * e.out * taps() + tap * e.kernel;
      for (int64_t i = 0; i < e.out; ++i)
        run(first + i * taps(), i * e.stride - e.pad_begin, e.dilation, e.kernel);
    } else {
      const int64_t first = ((plane * taps() + tap * e.kernel) * down_.out + window) * e.out;
      for (int64_t i = 0; i < e.kernel; ++i)
        run(first + i * down_.out * e.out, i * e.dilation - e.pad_begin, e.stride, e.out);
    }
  }

  Shape shape_;
  int64_t planes_;
  int64_t inner_;
  Extent down_;
  Extent across_;
  bool windows_first_;
};

}  // namespace

void Im2Col::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, C, H, W], or [N, H, W, C] for NHWC.");
  op.Output("columns",
            "A pixel for each window. Its channels are [C, kernel_h, kernel_w], or [kernel_h, "
            "kernel_w, C] for NHWC.");
  window.Describe(op);
}

CpuRecipe Im2Col::Infer(Specs& io) const {
  const ImageColumns columns(window, io.input(0));
  io.SetOutput(0, DType::kFloat32, columns.shape());
  const auto run = [=](const Buffers& buffers) {
    columns.Gather(buffers.in<float>(0), buffers.out<float>(0));
  };
  return KernelRecipe(0, {"rows", run});
}

void Col2Im::Describe(Schema& op) {
  op.Input("columns", kFloat32, "Shaped like Im2Col's result.");
  op.Input("X", kFloat32, "Shaped like its input.").ShapeOnly();
  op.Output("Y", "Shaped like X.");
  window.Describe(op);
}

CpuRecipe Col2Im::Infer(Specs& io) const {
  const ImageColumns columns(window, io.input(1));
  RequireSpec(io.input(0), {DType::kFloat32, columns.shape()});
  io.SetOutput(0, DType::kFloat32, io.input(1).shape);
  const auto run = [=](const Buffers& buffers) {
    columns.AddBack(buffers.in<float>(0), buffers.out<float>(0));
  };
  return KernelRecipe(PerElement(1, columns.shape()), {"rows", run});
}

}  // namespace doppio::ops
