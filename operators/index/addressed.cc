#include "doppio/operators/index/addressed.h"

namespace doppio::ops {
namespace {

// The rows of X that some indices name, and the shape that they have together.
struct LocatedRows {
  Locator locator;
  Lookup lookup;
  Shape shape;
};

// Of `count` located rows, where X's axes before `row_axis` number the rows.
Lookup LocatedLookup(const Shape& x, int row_axis, int64_t count) {
  return {1, x.Before(row_axis).elements(), x.From(row_axis).elements(), count, {.wide = true}};
}

LocatedRows LocateElements(const InputSpec& x, const InputSpec& indices, int along) {
  const int rank = x.shape.rank();
  Require(indices.shape.rank() == rank, "{} must have as many axes as {}", indices, x);
  const Strides strides = StridesOf(x.shape);
  formula::LocateElement locate = {{}, x.shape[along], strides[along], IndexTypeOf(indices)};
  for (int axis = rank - 1; axis >= 0; --axis) {
    Require(axis == along || indices.shape[axis] <= x.shape[axis],
            "{} is longer than {} along axis {}", indices, x, axis);
    locate.other_axes.AddOuterAxis(indices.shape[axis], axis == along ? 0 : strides[axis], 0);
  }
  const int64_t count = indices.shape.elements();
  return {{locate, {count, 1, OutOfRange("index", locate.length, "rows")}},
          LocatedLookup(x.shape, rank, count),
          indices.shape};
}

LocatedRows LocateTuples(const InputSpec& x, const InputSpec& indices, int batch_rank) {
  const int last = indices.Axis(-1);
  Require(batch_rank <= std::min(last, x.shape.rank()) &&
              indices.shape.Before(batch_rank) == x.shape.Before(batch_rank),
          "{} and {} must start with the same {} axes", indices, x, batch_rank);
  Require(indices.shape[last] <= x.shape.rank() - batch_rank,
          "the tuples of {} are too long for {}", indices, x);
  const auto depth = static_cast<int>(indices.shape[last]);
  const Shape tuples = indices.shape.Before(last);
  const Shape indexed = x.shape.Before(batch_rank + depth).From(batch_rank);
  formula::LocateTuple locate = {cuda::Divider(tuples.From(batch_rank).elements()), depth,
                                 IndexTypeOf(indices)};
  static_assert(std::extent_v<decltype(locate.sizes)> == Shape::kMaxRank);
  std::ranges::copy(indexed, locate.sizes);
  const auto report = [indexed](int64_t tuple, int64_t index) {
    Fail("index {} in tuple {} is outside the axes {}", index, tuple, indexed);
  };
  return {{locate, {tuples.elements(), std::max(depth, 1), report}},
          LocatedLookup(x.shape, batch_rank + depth, tuples.elements()),
          tuples.Append(x.shape.From(batch_rank + depth))};
}

AddressedGather::Params InferLocatedGather(Specs& io, const LocatedRows& rows) {
  const auto [x, indices] = io.inputs<2>();
  io.SetOutput(0, x.dtype, rows.shape);
  return {{rows.lookup, {x.dtype, rows.shape}, indices.bytes()}, rows.locator};
}

AddressedScatter::Params InferLocatedScatter(Specs& io, const LocatedRows& rows,
                                             AddressedScatter::Update update, int updates = 1) {
  const TensorSpec x = io.input(0);
  RequireSpec(io.input(updates), {x.dtype, rows.shape});
  io.SetOutput(0, x.dtype, x.shape);
  return {rows.locator, rows.lookup, x, update};
}

constexpr std::string_view kElementIndicesDoc =
    "With X's rank, and no longer along the other axes. A negative one counts from the end.";
constexpr std::string_view kTupleIndicesDoc =
    "The last axis holds the tuples. A negative index counts from the end.";

}  // namespace

void GatherElements::Describe(Schema& op) {
  op.Input("X", kAnyType, "One or more axes.");
  op.Input("indices", kIndices, kElementIndicesDoc);
  op.Output("Y", "Shaped like the indices.");
  op.Arg("axis", axis, "The one of X that the indices go along.");
}

AddressedGather::Params GatherElements::Infer(Specs& io) const {
  const auto [x, indices] = io.inputs<2>();
  const int along = x.Axis(axis);
  Params params = InferLocatedGather(io, LocateElements(x, indices, along));
  if (along == x.shape.rank() - 1 && indices.shape.Before(along) == x.shape.Before(along)) {
    const GatherArgs each_row = {.axis = along, .match_outer = true, .wrap_indices = 1};
    params.gather.lookup = each_row.Resolve(x, indices).first;
    params.locator.reset();
  }
  return params;
}

void GatherND::Describe(Schema& op) {
  op.Input("X", kAnyType, "Any shape.");
  op.Input("indices", kIndices, kTupleIndicesDoc);
  op.Output("Y", "The axes of the indices but the last, then those of a slice.");
  op.Arg("batch_dims", batch_dims, "The leading axes that both share. The tuples skip them.")
      .Between(0, Shape::kMaxRank);
}

AddressedGather::Params GatherND::Infer(Specs& io) const {
  return InferLocatedGather(io,
                            LocateTuples(io.input(0), io.input(1), static_cast<int>(batch_dims)));
}

void ReducingScatter::Describe(Schema& op, std::string_view indices, std::string_view updates) {
  op.Input("X", kFixedSize, "A reduction takes float32, float64, int32 or int64.");
  op.Input("updates", kFixedSize, updates);
  op.Input("indices", kIndices, indices);
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("reduction", reduction,
         "Of an element and its updates. With none the last wins. A mean of integers rounds down.")
      .OneOf({"none", "add", "mul", "max", "min", "mean"});
}

AddressedScatter::Update ReducingScatter::UpdateOf(const InputSpec& x) const {
  if (reduction == "none") return Update::kAssign;
  Require((kNumbers.kMask >> static_cast<int>(x.dtype) & 1) != 0,
          "the reduction {} does not take {}", reduction, x);
  if (reduction == "add") return Update::kAdd;
  if (reduction == "mul") return Update::kMul;
  if (reduction == "max") return Update::kMax;
  return reduction == "min" ? Update::kMin : Update::kMean;
}

void ScatterElements::Describe(Schema& op) {
  ReducingScatter::Describe(op, kElementIndicesDoc, "Shaped like the indices.");
  op.Arg("axis", axis, "The one of X that the indices go along.");
}

AddressedScatter::Params ScatterElements::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  return InferLocatedScatter(io, LocateElements(x, io.input(2), x.Axis(axis)), UpdateOf(x));
}

void ScatterND::Describe(Schema& op) {
  ReducingScatter::Describe(op, kTupleIndicesDoc, "A slice for each tuple.");
}

AddressedScatter::Params ScatterND::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  return InferLocatedScatter(io, LocateTuples(x, io.input(2), 0), UpdateOf(x));
}

void Scatter::Describe(Schema& op) {
  op.Input("X", kFixedSize, "One or more axes.");
  op.Input("indices", kIndices, kElementIndicesDoc);
  op.Input("updates", kFixedSize, "Shaped like the indices.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("axis", axis, "The one of X that the indices go along.");
}

AddressedScatter::Params Scatter::Infer(Specs& io) const {
  const auto [x, indices] = io.inputs<2>();
  return InferLocatedScatter(io, LocateElements(x, indices, x.Axis(axis)), Update::kAssign, 2);
}

void ScatterAssign::Describe(Schema& op) {
  op.Input("X", kFixedSize, "One or more axes.");
  op.Input("indices", kIndices, "X's rows, in any shape.");
  op.Input("rows", kFixedSize, "One for each index.");
  op.Output("Y", "Shaped like X.").InPlace({0});
}

ScatterAssign::Params ScatterAssign::Infer(Specs& io) {
  const auto [x, indices, rows] = io.inputs<3>();
  const Lookup lookup = LookupOf(x, indices);
  RequireRows(rows, lookup, x.dtype);
  io.SetOutput(0, x.dtype, x.shape);
  return {lookup, x, indices.bytes() + 2 * rows.bytes()};
}

void TensorScatter::Describe(Schema& op) {
  op.Input("X", kFixedSize, "The cache. Its first axis is the batch.");
  op.Input("updates", kFixedSize, "Shaped like X, but it may be shorter along `axis`.");
  op.OptionalInput("indices", kIndices, "The first position to write in each sample; 0 if absent.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("axis", axis, "That of the positions.");
  op.Arg("circular", circular, "Positions past the end go on at the start.");
}

AddressedScatter::Params TensorScatter::Infer(Specs& io) const {
  const auto [x, updates, indices] = io.inputs<3>();
  const int along = x.Axis(axis);
  Require(along > 0, "the positions of {} cannot be along the axis of the batch", x);
  if (indices.present) RequireElements(indices, x.shape[0], "samples");
  const int64_t length = x.shape[along];
  const int64_t count = updates.shape[updates.Axis(along)];
  Require(count <= length, "{} has more positions than {}", updates, x);

  const Shape tables = x.shape.Before(along);
  const formula::LocateRun locate = {tables.From(1).elements(), length, count, circular,
                                     IndexTypeOf(indices)};
  const auto report = [=](int64_t, int64_t first) {
    Fail("{} positions from {} do not fit into a cache of {}", count, first, length);
  };
  const int64_t rows = tables.elements() * count;
  return InferLocatedScatter(io,
                             {{locate, {rows, 1, report}},
                              LocatedLookup(x.shape, along + 1, rows),
                              x.shape.With(along, count)},
                             Update::kAssign);
}

}  // namespace doppio::ops
