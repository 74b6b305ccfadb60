#include "doppio/operators/feature/ragged.h"

#include <cmath>
#include <numeric>

#include "doppio/kernels/layout/extent.h"
#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/feature/errors.h"

namespace doppio::ops {
namespace {

struct FeatureRanges : RangesLayout {
  FeatureRanges(const InputSpec& x, const InputSpec& ranges)
      : RangesLayout{FeatureCount(x), SizeOf(x.dtype), IndexTypeOf(ranges)} {
    Require(ranges.shape.rank() == 3 && ranges.shape[1] > 0 && ranges.shape[2] == 2,
            "{} must be [samples, ranges, 2], with at least one range for a sample", ranges);
    samples = ranges.shape[0];
    features = ranges.shape[1];
  }

  Interval At(const void* ranges, int64_t i) const {
    const int64_t start = Start(ranges, i);
    const int64_t length = Length(ranges, i);
    if (!Fits(start, length)) RefuseRange(i, start, length, size);
    return length == 0 ? Interval{0, 0} : Interval{start, start + length};
  }
};

constexpr std::string_view kFeatureRangesDoc = "[samples, features, 2]: a start and a length in X.";

// Writes the positions of the `k` greatest values, in order, and returns how many there are.
int64_t GreatestPositions(std::span<const float> x, int64_t k, int32_t* best) {
  const auto before = [x](int32_t a, int32_t b) {
    if (x[a] > x[b] || x[a] < x[b]) return x[a] > x[b];
    return std::isnan(x[a]) == std::isnan(x[b]) ? a < b : std::isnan(x[a]);
  };
  const std::span heap(best, std::min(k, std::ssize(x)));
  std::iota(heap.begin(), heap.end(), 0);
  std::ranges::make_heap(heap, before);
  for (auto i = static_cast<int32_t>(heap.size()); i < std::ssize(x); ++i) {
    if (!before(i, heap.front())) continue;
    std::ranges::pop_heap(heap, before);
    heap.back() = i;
    std::ranges::push_heap(heap, before);
  }
  std::ranges::sort_heap(heap, before);
  return std::ssize(heap);
}

template <class T>
T PaddingOf(float value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr auto kLimit = -static_cast<float>(std::numeric_limits<T>::min());
    Require(value >= -kLimit && value < kLimit, "{} cannot hold the padding_value {}", kDTypeOf<T>,
            value);
  }
  return static_cast<T>(value);
}

}  // namespace

void LengthsTile::Describe(Schema& op) {
  op.Input("X", kAnyType, "One or more axes.");
  op.Input("lengths", kIndices, "One for each row.");
  op.Output("Y", "As many rows as the lengths add up to.");
}

FeatureOperator::Params LengthsTile::Infer(Specs& io) {
  const FeatureRows rows(io.input(0));
  const SegmentLengths lengths = FeatureLengths(io.input(1));
  RequireElements(io.input(1), rows.count(), "rows");
  io.SetLateOutput(0, io.input(0).dtype);
  return {[=](const Buffers& io) {
    void* y = rows.Resize(io, io.inputs[0], lengths.Total(io.inputs[1]));
    for (int64_t i = 0, target = 0; i < lengths.count; ++i) {
      const int64_t times = lengths.At(io.inputs[1], i);
      rows.Repeat(io.inputs[0], i, y, target, times);
      target += times;
    }
  }};
}

void LengthsGather::Describe(Schema& op) {
  op.Input("X", kAnyType, "One or more axes.");
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Input("indices", kIndices, "A vector of segments.");
  op.Output("Y", "Their rows.");
}

FeatureOperator::Params LengthsGather::Infer(Specs& io) {
  const FeatureRows rows(io.input(0));
  const SegmentLengths lengths = FeatureLengths(io.input(1));
  const Lookup lookup = {1, lengths.count, 1, FeatureCount(io.input(2)), IndexTypeOf(io.input(2))};
  io.SetLateOutput(0, io.input(0).dtype);
  const auto run = [=](const Buffers& io) {
    const int64_t* offsets = lengths.Offsets(io.inputs[1], rows.count(), io.scratch);
    RequireInRange(lookup, io.inputs[2]);
    const auto taken = [&](int64_t i) {
      const int64_t segment = lookup.Row(io.inputs[2], i);
      return Interval{offsets[segment], offsets[segment + 1]};
    };
    int64_t total = 0;  // It stops growing before it would overflow, and is then refused.
    for (int64_t i = 0; i < lookup.count; ++i)
      total += std::min(taken(i).size(), INT64_MAX - total);
    void* y = rows.Resize(io, io.inputs[0], total);
    for (int64_t i = 0, target = 0; i < lookup.count; ++i) {
      rows.Copy(io.inputs[0], taken(i).begin, y, target, taken(i).size());
      target += taken(i).size();
    }
  };
  return {run, lengths.offset_bytes()};
}

void LengthsPad::Describe(Schema& op) {
  op.Input("X", kNumbers, "One or more axes.");
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("Y", "target_length rows for each segment.");
  op.Arg("padding_value", padding_value, "For each element of the new rows.");
  op.Arg("target_length", target_length, "Required. No segment may be longer.").AtLeast(1);
}

FeatureOperator::Params LengthsPad::Infer(Specs& io) const {
  Require(target_length > 0, "needs the argument target_length");
  const FeatureRows rows(io.input(0));
  const SegmentLengths lengths = FeatureLengths(io.input(1));
  const DType dtype = io.input(0).dtype;
  io.SetOutput(0, dtype, rows.ShapeOf({Shape{lengths.count, target_length}.elements()}));
  return kNumbers.Visit(dtype, [&]<class T>(T) -> Params {
    return {[=, target = target_length, padding = PaddingOf<T>(padding_value)](const Buffers& io) {
      lengths.RequireTotal(io.inputs[1], rows.count());
      const T* x = io.in<T>(0);
      T* y = io.out<T>(0);
      for (int64_t i = 0; i < lengths.count; ++i) {
        const int64_t length = lengths.At(io.inputs[1], i);
        if (length > target)
          Fail("length {} at position {} is above target_length, {}", length, i, target);
        y = std::copy_n(x, length * rows.inner(), y);
        y = FillFeature(y, (target - length) * rows.inner(), padding);
        x += length * rows.inner();
      }
    }};
  });
}

void LengthsTopK::Describe(Schema& op) {
  op.Input("X", kFloat32, "A vector.");
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("values", "[segments, k]. Those of a shorter segment end with zeros.");
  op.Output("indices", "Their positions within the segment, as int32; -1 for those zeros.");
  op.Arg("k", k, "Required.").AtLeast(1);
}

FeatureOperator::Params LengthsTopK::Infer(Specs& io) const {
  Require(k > 0, "needs the argument k");
  const int64_t size = io.input(0).shape.elements();
  Require(size <= INT32_MAX, "{} is too long for indices of int32", io.input(0));
  const SegmentLengths lengths = FeatureLengths(io.input(1));
  io.SetOutput(0, DType::kFloat32, {lengths.count, k});
  io.SetOutput(1, DType::kInt32, {lengths.count, k});
  const auto run = [=, k = k](const Buffers& io) {
    const int64_t* offsets = lengths.Offsets(io.inputs[1], size, io.scratch);
    ParallelForDynamic(lengths.count, size / lengths.count + k, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const std::span x(io.in<float>(0) + offsets[i], offsets[i + 1] - offsets[i]);
        int32_t* best = io.out<int32_t>(1) + i * k;
        std::fill(best + GreatestPositions(x, k, best), best + k, -1);
        std::transform(best, best + k, io.out<float>(0) + i * k,
                       [x](int32_t position) { return position < 0 ? 0 : x[position]; });
      }
    });
  };
  return {run, lengths.offset_bytes(), static_cast<double>(size)};
}

void LengthsTopKGradient::Describe(Schema& op) {
  op.Input("lengths", kIndices, "Those of the forward pass.");
  op.Input("indices", TypeList<int32_t>(), "Likewise.");
  op.Input("dvalues", kFloat32, "The gradient of the values.");
  op.Output("dX", "A vector.");
}

FeatureOperator::Params LengthsTopKGradient::Infer(Specs& io) {
  const auto [given, indices, dy] = io.inputs<3>();
  const SegmentLengths lengths = FeatureLengths(given);
  const int64_t k = dy.shape[dy.Axis(-1)];
  RequireSpec(dy, {dy.dtype, {lengths.count, k}});
  RequireSpec(indices, {indices.dtype, dy.shape});
  io.SetLateOutput(0, dy.dtype);
  return {[=](const Buffers& io) {
    const int64_t size = lengths.Total(io.inputs[0]);
    auto* dx = ResizedFeature<float>(io, 0, {size});
    std::fill_n(dx, size, 0.0F);
    for (int64_t i = 0; i < lengths.count; ++i) {
      const int64_t length = lengths.At(io.inputs[0], i);
      for (int64_t j = i * k; j < i * k + std::min(k, length); ++j) {
        const int64_t position = io.in<int32_t>(1)[j];
        if (!InRange(position, length))
          Fail("index {} at position {} is outside its segment of {}", position, j, length);
        dx[position] = io.in<float>(2)[j];
      }
      dx += length;
    }
  }};
}

void GatherRanges::Describe(Schema& op) {
  op.Input("X", kAnyType, "A vector.");
  op.Input("ranges", kIndices, kFeatureRangesDoc);
  op.Output("Y", "The elements of all ranges, in order.");
  op.Output("lengths", "How many each sample has, as int32.");
}

GatherRanges::Params GatherRanges::Infer(Specs& io) {
  const FeatureRanges ranges(io.input(0), io.input(1));
  io.SetLateOutput(0, io.input(0).dtype);
  io.SetOutput(1, DType::kInt32, {ranges.samples});
  const auto run = [ranges, rows = FeatureRows(io.input(0))](const Buffers& io) {
    int64_t total = 0;
    for (int64_t sample = 0, i = 0; sample < ranges.samples; ++sample) {
      int64_t length = 0;
      for (int64_t k = 0; k < ranges.features; ++k) {
        length += ranges.At(io.inputs[1], i++).size();
        if (length > INT32_MAX) RefuseLongSample(sample);
      }
      total += io.out<int32_t>(1)[sample] = static_cast<int32_t>(length);
    }
    void* y = rows.Resize(io, io.inputs[0], total);
    for (int64_t i = 0, target = 0; i < ranges.samples * ranges.features; ++i) {
      const Interval range = ranges.At(io.inputs[1], i);
      rows.Copy(io.inputs[0], range.begin, y, target, range.size());
      target += range.size();
    }
  };
  return {{run}, ranges};
}

void GatherRangesToDense::Describe(Schema& op) {
  op.Input("X", kFixedSize, "A vector.");
  op.Input("ranges", kIndices, kFeatureRangesDoc);
  op.OptionalInput("keys", TypeList<int64_t>(), "One for each element. They sort each range.");
  op.Outputs("Y", "[samples, length] for each feature.");
  op.Arg("lengths", lengths, "That of each feature's ranges.").AtLeast(1);
  op.Arg("min_observation", min_observation,
         "The two ratios take a batch to have at least this many samples.")
      .AtLeast(1);
  op.Arg("max_mismatched_ratio", max_mismatched_ratio,
         "It is an error if a greater part of a feature's ranges in a batch has the wrong length.");
  op.Arg("max_empty_ratio", max_empty_ratio, "Likewise if they are empty.");
}

FeatureOperator::Params GatherRangesToDense::Infer(Specs& io) const {
  const auto [x, given, keys] = io.inputs<3>();
  const FeatureRanges ranges(x, given);
  Require(ranges.features == std::ssize(lengths) && ranges.features == io.output_count(),
          "{} has {} features, but there are {} lengths and {} outputs", given, ranges.features,
          lengths.size(), io.output_count());
  if (keys.present) RequireElements(keys, ranges.size, "elements");
  for (int i = 0; i < io.output_count(); ++i)
    io.SetOutput(i, x.dtype, {ranges.samples, lengths[i]});
  const auto run = [args = *this, ranges, rows = FeatureRows(x),
                    bytes = SizeOf(x.dtype)](const Buffers& io) {
    const auto* keys = io.in<int64_t>(2);
    auto* order = reinterpret_cast<int64_t*>(io.scratch);
    const auto observed = static_cast<double>(std::max(ranges.samples, args.min_observation));
    for (int64_t feature = 0; feature < ranges.features; ++feature) {
      const int64_t length = args.lengths[feature];
      auto* y = io.out<std::byte>(feature);
      int64_t empty = 0;
      int64_t mismatched = 0;
      for (int64_t sample = 0; sample < ranges.samples; ++sample, y += length * bytes) {
        const int64_t i = sample * ranges.features + feature;
        if (const int64_t found = ranges.Length(io.inputs[1], i); found != length) {
          ++(found == 0 ? empty : mismatched);
          std::fill_n(y, length * bytes, std::byte{0});
        } else if (keys == nullptr) {
          rows.Copy(io.inputs[0], ranges.At(io.inputs[1], i).begin, y, 0, length);
        } else {
          std::iota(order, order + length, ranges.At(io.inputs[1], i).begin);
          std::sort(order, order + length, [keys](int64_t a, int64_t b) {
            return keys[a] != keys[b] ? keys[a] < keys[b] : a < b;
          });
          for (int64_t k = 0; k < length; ++k) rows.Copy(io.inputs[0], order[k], y, k);
        }
      }
      Require(
          static_cast<double>(mismatched) <= observed * args.max_mismatched_ratio,
          "{} ranges of feature {} do not have the length {}, which is above max_mismatched_ratio",
          mismatched, feature, length);
      Require(static_cast<double>(empty) <= observed * args.max_empty_ratio,
              "{} ranges of feature {} are empty, which is above max_empty_ratio", empty, feature);
    }
  };
  return {run, keys.present ? keys.bytes() : 0};
}

}  // namespace doppio::ops
