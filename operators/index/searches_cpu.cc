#include <numeric>

#include "doppio/operators/index/ranking.h"
#include "doppio/operators/index/searches.h"

namespace doppio::ops {
namespace {

int64_t* ResizedPositions(const Buffers& io, int output, const Shape& shape) {
  return static_cast<int64_t*>(io.late->Resize(output, shape));
}

// keys[slice] holds the keys of that slice's elements, side by side.
template <class T>
void WriteSliceKeys(const void* tensor, const RowLayout& rows, int64_t* keys) {
  const auto* x = static_cast<const T*>(tensor);
  if (rows.length * rows.inner == 0) return;
  for (int64_t outer = 0; outer < rows.outer; ++outer) {
    for (int64_t slice = 0; slice < rows.length; ++slice) {
      for (int64_t i = 0; i < rows.inner; ++i)
        keys[slice * rows.rows() + outer * rows.inner + i] = SortKey(*x++);
    }
  }
}

struct DetectionBox {
  static DetectionBox Of(const float* box, bool centered) {
    if (centered) {
      return {box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2};
    }
    return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
            std::max(box[1], box[3])};
  }

  float area() const { return (bottom - top) * (right - left); }

  bool Overlaps(const DetectionBox& other, float threshold) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (height <= 0 || width <= 0) return false;
    const float shared = height * width;
    return shared / (area() + other.area() - shared) > threshold;
  }

  float top, left, bottom, right;
};

// Leaves the boxes that it takes at the front of `ranked`, and returns how many they are.
int64_t SuppressOverlaps(const NonMaxSuppression::Params& params, const Buffers& io, int64_t row,
                         Ranked* ranked) {
  const float* boxes = io.in<float>(0) + row / params.classes * params.boxes * 4;
  const float* scores = io.in<float>(1) + row * params.boxes;
  const int64_t limit = *io.in<int64_t>(2);
  const float threshold = *io.in<float>(3);
  const float* min_score = io.in<float>(4);
  int64_t candidates = 0;
  for (int64_t i = 0; i < params.boxes; ++i) {
    if (min_score == nullptr || scores[i] > *min_score)
      ranked[candidates++] = {SortKey(scores[i]), i};
  }
  std::sort(ranked, ranked + candidates);

  const auto box_of = [&](const Ranked& box) {
    return DetectionBox::Of(boxes + 4 * box.position, params.centered);
  };
  int64_t taken = 0;
  for (int64_t i = 0; i < candidates && taken < limit; ++i) {
    const DetectionBox box = box_of(ranked[i]);
    const auto overlaps = [&](const Ranked& other) {
      return box.Overlaps(box_of(other), threshold);
    };
    if (std::none_of(ranked, ranked + taken, overlaps)) ranked[taken++] = ranked[i];
  }
  return taken;
}

}  // namespace

Kernel NonZero::Cpu(const Shape& shape, const CpuDevice&) {
  return {"scan", [shape](const Buffers& io) {
            const bool* mask = io.in<bool>(0);
            const int64_t count = std::count(mask, mask + shape.elements(), true);
            const int last = shape.rank() - 1;
            int64_t* y = ResizedPositions(io, 0, {shape.rank(), count});
            if (last < 0) return;
            // Each position is written where the next true one belongs, which needs no branch.
            int64_t* flat = y + last * count;
            for (int64_t i = 0, done = 0; done < count; done += mask[i++] ? 1 : 0) flat[done] = i;
            for (int axis = 0; axis < last; ++axis) {
              const cuda::Divider stride(shape.From(axis + 1).elements());
              for (int64_t i = 0; i < count; ++i) {
                const auto [position, rest] = stride.Divide(flat[i]);
                y[axis * count + i] = position;
                flat[i] = rest;
              }
            }
          }};
}

Kernel UniqueSlices::Cpu(const Params& params, const CpuDevice&) {
  const int64_t length = params.rows.length;
  const int64_t width = params.rows.rows();
  const auto write_keys =
      kNumbers.Visit(params.dtype, []<class T>(T) { return &WriteSliceKeys<T>; });
  const auto run = [=](const Buffers& io) {
    auto* order = reinterpret_cast<int64_t*>(io.scratch);
    int64_t* numbers = order + length;
    int64_t* keys = numbers + length;
    write_keys(io.inputs[0], params.rows, keys);
    const auto compare = [&](int64_t a, int64_t b) {
      return std::lexicographical_compare_three_way(keys + a * width, keys + (a + 1) * width,
                                                    keys + b * width, keys + (b + 1) * width);
    };
    std::iota(order, order + length, 0);
    std::sort(order, order + length, [&](int64_t a, int64_t b) {
      const std::strong_ordering result = compare(a, b);
      return std::is_eq(result) ? a < b : std::is_lt(result);
    });

    // For now, `inverse` gives each slice the first one that equals it.
    int64_t* inverse = io.out<int64_t>(1);
    int64_t distinct = 0;
    for (int64_t i = 0; i < length; ++i) {
      const bool repeats = i > 0 && std::is_eq(compare(order[i - 1], order[i]));
      inverse[order[i]] = repeats ? inverse[order[i - 1]] : order[i];
      distinct += repeats ? 0 : 1;
    }
    int64_t* indices = ResizedPositions(io, 0, {distinct});
    int64_t* counts = ResizedPositions(io, 2, {distinct});
    for (int64_t i = 0, number = 0; i < length; ++i) {
      const int64_t slice = params.sorted ? order[i] : i;
      if (inverse[slice] != slice) continue;
      indices[number] = slice;
      counts[number] = 0;
      numbers[slice] = number++;
    }
    for (int64_t i = 0; i < length; ++i) {
      inverse[i] = numbers[inverse[i]];
      ++counts[inverse[i]];
    }
  };
  return {"sort", run, length * (2 + width) * sizeof(int64_t)};
}

Kernel NonMaxSuppression::Cpu(const Params& params, const CpuDevice&) {
  const int64_t rows = params.boxes > 0 ? params.images * params.classes : 0;
  const auto run = [=](const Buffers& io) {
    auto* ranked = reinterpret_cast<Ranked*>(io.scratch);
    auto* taken = reinterpret_cast<int64_t*>(ranked + rows * params.boxes);
    ParallelForDynamic(rows, params.boxes, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row)
        taken[row] = SuppressOverlaps(params, io, row, ranked + row * params.boxes);
    });
    int64_t* y = ResizedPositions(io, 0, {std::accumulate(taken, taken + rows, int64_t{0}), 3});
    for (int64_t row = 0; row < rows; ++row) {
      for (const Ranked& box : std::span(ranked + row * params.boxes, taken[row])) {
        *y++ = row / params.classes;
        *y++ = row % params.classes;
        *y++ = box.position;
      }
    }
  };
  return {"sort", run, rows * (params.boxes * sizeof(Ranked) + sizeof(int64_t))};
}

}  // namespace doppio::ops
