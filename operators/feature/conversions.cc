#include "doppio/operators/feature/conversions.h"

#include <numeric>

namespace doppio::ops {
namespace {

// An element of T for each row. `fill(segment, its elements)` writes them.
template <class T, class Fill>
FromLengths::Params InferPerRow(Specs& io, LengthsResult result, const Fill& fill,
                                float power = 0) {
  io.SetLateOutput(0, kDTypeOf<T>);
  const SegmentLengths lengths = FeatureLengths(io.input(0));
  const auto run = [fill, lengths](const Buffers& io) {
    T* y = ResizedFeature<T>(io, 0, {lengths.Total(io.inputs[0], INT32_MAX)});
    for (int64_t i = 0; i < lengths.count; ++i) {
      const int64_t length = lengths.At(io.inputs[0], i);
      fill(i, std::span(y, length));
      y += length;
    }
  };
  return {{run}, {lengths, result, power}};
}

void DescribeSortedIds(Schema& op) {
  op.Input("segment_ids", kIndices, "A vector: each row's segment, from the least up.");
  op.OptionalInput("like", kAnyType,
                   "Its first axis counts the segments. Without it they end at the last id.")
      .ShapeOnly();
}

// A length for each segment, which follows its first row if `ranges` is set.
FeatureOperator::Params InferFromSortedIds(Specs& io, bool ranges) {
  const auto [ids, like] = io.inputs<2>();
  const int64_t rows = ids.shape.elements();
  const bool thin = ids.shape.rank() == 2 && (ids.shape[0] == 1 || ids.shape[1] == 1);
  Require((ids.shape.rank() == 1 || thin) && rows <= INT32_MAX, "{} must be a vector", ids);
  const Shape row = ranges ? Shape{2} : Shape{};
  const std::optional<int64_t> given =
      like.present ? std::optional(like.shape[like.Axis(0)]) : std::nullopt;
  given ? io.SetOutput(0, DType::kInt32, Shape{*given}.Append(row))
        : io.SetLateOutput(0, DType::kInt32);
  return {[=, type = IndexTypeOf(ids)](const Buffers& io) {
    const void* const all = io.inputs[0];
    const int64_t last = rows > 0 ? type.At(all, rows - 1) : -1;
    Require(rows == 0 || InRange(last, given.value_or(INT64_MAX)),
            "the last segment id, {}, is out of range", last);
    const Shape shape = Shape{given.value_or(last + 1)}.Append(row);
    int32_t* y = given ? io.out<int32_t>(0) : ResizedFeature<int32_t>(io, 0, shape);
    std::fill_n(y, shape.elements(), 0);
    // First each segment that has rows gets its end, in place of its length.
    const int64_t step = row.elements();
    for (int64_t i = 0, before = 0; i < rows; ++i) {
      const int64_t id = type.At(all, i);
      if (id < before || id > last)
        Fail("segment id {} at position {} is negative or out of order", type.At(all, i),
             int64_t{i});
      y[id * step + step - 1] = static_cast<int32_t>(i + 1);
      before = id;
    }
    int32_t start = 0;
    for (int64_t id = 0; id <= last; ++id) {
      int32_t& length = y[id * step + step - 1];
      if (ranges) y[id * step] = start;
      length = std::max(length - start, 0);
      start += length;
    }
  }};
}

}  // namespace

void LengthsToSegmentIds::Describe(Schema& op) {
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("segment_ids", "An int32 for each row.");
}

FromLengths::Params LengthsToSegmentIds::Infer(Specs& io) {
  return InferPerRow<int32_t>(io, LengthsResult::kSegmentIds,
                              [](int64_t segment, std::span<int32_t> y) {
                                FillFeature(y.data(), std::ssize(y), static_cast<int32_t>(segment));
                              });
}

void LengthsRangeFill::Describe(Schema& op) {
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("positions", "An int32 for each row.");
}

FromLengths::Params LengthsRangeFill::Infer(Specs& io) {
  return InferPerRow<int32_t>(io, LengthsResult::kPositions, [](int64_t, std::span<int32_t> y) {
    std::iota(y.begin(), y.end(), 0);
  });
}

void LengthsToWeights::Describe(Schema& op) {
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("weights", "A float32 for each row.");
  op.Arg("power", power, "With 1, a weighted sum becomes a mean.");
}

FromLengths::Params LengthsToWeights::Infer(Specs& io) const {
  const auto fill = [power = power](int64_t, std::span<float> y) {
    std::ranges::fill(y, WeightOfLength(static_cast<float>(y.size()), power));
  };
  return InferPerRow<float>(io, LengthsResult::kWeights, fill, power);
}

void LengthsToRanges::Describe(Schema& op) {
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("ranges", "[segments, 2], of int32.");
}

FromLengths::Params LengthsToRanges::Infer(Specs& io) {
  const SegmentLengths lengths = FeatureLengths(io.input(0));
  io.SetOutput(0, DType::kInt32, {lengths.count, 2});
  const auto run = [lengths](const Buffers& io) {
    lengths.Total(io.inputs[0], INT32_MAX);
    auto* y = io.out<int32_t>(0);
    int32_t offset = 0;
    for (int64_t i = 0; i < lengths.count; ++i) {
      *y++ = offset;
      offset += * y++ = static_cast<int32_t>(lengths.At(io.inputs[0], i));
    }
  };
  return {{run}, {lengths, LengthsResult::kRanges}};
}

void LengthsToOffsets::Describe(Schema& op) {
  op.Input("lengths", kIndices, kFeatureLengthsDoc);
  op.Output("offsets", "A vector of int32.");
  op.Arg("include_last_offset", include_last_offset, "Ends it with the number of all rows.");
}

FromLengths::Params LengthsToOffsets::Infer(Specs& io) const {
  const SegmentLengths lengths = FeatureLengths(io.input(0));
  io.SetOutput(0, DType::kInt32, {lengths.count + (include_last_offset ? 1 : 0)});
  const auto run = [lengths, with_end = include_last_offset](const Buffers& io) {
    lengths.Total(io.inputs[0], INT32_MAX);
    auto* y = io.out<int32_t>(0);
    int32_t offset = 0;
    for (int64_t i = 0; i < lengths.count; ++i) {
      *y++ = offset;
      offset += static_cast<int32_t>(lengths.At(io.inputs[0], i));
    }
    if (with_end) *y = offset;
  };
  return {{run},
          {lengths, include_last_offset ? LengthsResult::kOffsetsAndEnd : LengthsResult::kOffsets}};
}

void LengthsToShape::Describe(Schema& op) {
  op.Input("lengths", kIndices, "One or more, which are all equal.");
  op.Output("shape", "Two int32: the number of segments, and their length.");
}

FeatureOperator::Params LengthsToShape::Infer(Specs& io) {
  const SegmentLengths lengths = FeatureLengths(io.input(0));
  Require(lengths.count > 0, "{} must not be empty", io.input(0));
  io.SetOutput(0, DType::kInt32, {2});
  return {[lengths](const Buffers& io) {
    lengths.Total(io.inputs[0], INT32_MAX);
    const int64_t first = lengths.At(io.inputs[0], 0);
    for (int64_t i = 1; i < lengths.count; ++i) {
      const int64_t length = lengths.At(io.inputs[0], i);
      if (length != first)
        Fail("length {} at position {} differs from the first, {}", length, i, first);
    }
    io.out<int32_t>(0)[0] = static_cast<int32_t>(lengths.count);
    io.out<int32_t>(0)[1] = static_cast<int32_t>(first);
  }};
}

void SegmentIdsToLengths::Describe(Schema& op) {
  DescribeSortedIds(op);
  op.Output("lengths", "An int32 for each segment.");
}

FeatureOperator::Params SegmentIdsToLengths::Infer(Specs& io) {
  return InferFromSortedIds(io, /*ranges=*/false);
}

void SegmentIdsToRanges::Describe(Schema& op) {
  DescribeSortedIds(op);
  op.Output("ranges", "[segments, 2], of int32.");
}

FeatureOperator::Params SegmentIdsToRanges::Infer(Specs& io) {
  return InferFromSortedIds(io, /*ranges=*/true);
}

}  // namespace doppio::ops
