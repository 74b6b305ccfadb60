#include "doppio/operators/feature/ids.h"

#include "doppio/kernels/lookup/sort.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Stored tables depend on these very numbers. It wraps around in T, and reads the bytes as signed.
template <class T>
T HashedId(T id, int64_t seed, T modulo) {
  using Bits = std::make_unsigned_t<T>;
  auto hash = static_cast<Bits>(static_cast<uint64_t>(seed) * 0xDEADBEEF);
  for (size_t byte = 0; byte < sizeof(T); ++byte)
    hash = hash * 65537 + static_cast<Bits>(static_cast<int8_t>(id >> (8 * byte)));
  const T remainder = static_cast<T>(hash) % modulo;
  return remainder + (remainder < 0 ? modulo : 0);
}

}  // namespace

void Unique::Describe(Schema& op) {
  op.Input("ids", kIndices, "A vector.");
  op.Output("unique", "A vector of the same type.");
  op.OptionalOutput("remapping", "The position of each id in that, as int32.");
}

Unique::Params Unique::Infer(Specs& io) {
  const InputSpec ids = io.input(0);
  const int64_t count = FeatureCount(ids);
  Require(count <= INT32_MAX, "{} is too long for positions of int32", ids);
  io.SetLateOutput(0, ids.dtype);
  io.SetOutput(1, DType::kInt32, ids.shape);
  const auto run = [count, type = IndexTypeOf(ids)](const Buffers& io) {
    const auto sorted = SortPositions(type, io.inputs[0], count, io.scratch);
    const auto is_new = [&](int64_t i) { return i == 0 || sorted[i].key != sorted[i - 1].key; };
    int64_t distinct = 0;
    for (int64_t i = 0; i < count; ++i) distinct += static_cast<int>(is_new(i));
    void* unique = io.late->Resize(0, {distinct});
    auto* remapping = io.out<int32_t>(1);
    int32_t last = -1;
    for (int64_t i = 0; i < count; ++i) {
      last += static_cast<int>(is_new(i));
      StoreId(type, unique, last, sorted[i].key);
      if (remapping != nullptr) remapping[sorted[i].position] = last;
    }
  };
  return {{run, SortScratchBytes(count)}, {count, IndexTypeOf(ids)}};
}

void Find::Describe(Schema& op) {
  op.Input("list", kIndices, "Any shape.");
  op.Input("queries", kIndices, "Any shape.");
  op.Output("positions", "Shaped like the queries, and of their type.");
  op.Arg("missing_value", missing_value, "For a query that is not in the list.")
      .Between(INT32_MIN, INT32_MAX);
}

// Both are sorted, and then walked side by side.
FeatureOperator::Params Find::Infer(Specs& io) const {
  const auto [list, queries] = io.inputs<2>();
  RequireSpec(queries, {list.dtype, queries.shape});
  io.SetOutput(0, queries.dtype, queries.shape);
  const int64_t size = list.shape.elements();
  const int64_t count = queries.shape.elements();
  const auto run = [=, type = IndexTypeOf(list), missing = missing_value](const Buffers& io) {
    constexpr int64_t kFewQueries = 16;  // For these, sorting takes longer than scanning.
    for (int64_t i = 0; count < kFewQueries && i < count; ++i) {
      const int64_t query = type.At(io.inputs[1], i);
      int64_t position = size - 1;
      while (position >= 0 && type.At(io.inputs[0], position) != query) --position;
      StoreId(type, io.outputs[0], i, position < 0 ? missing : position);
    }
    if (count < kFewQueries) return;
    const auto known = SortPositions(type, io.inputs[0], size, io.scratch);
    int64_t end = 0;
    for (const auto& [query, i] :
         SortPositions(type, io.inputs[1], count, io.scratch + SortScratchBytes(size))) {
      while (end < size && known[end].key <= query) ++end;
      const bool found = end > 0 && known[end - 1].key == query;
      StoreId(type, io.outputs[0], i, found ? known[end - 1].position : missing);
    }
  };
  return {run, SortScratchBytes(size + count)};
}

void MergeIdLists::Describe(Schema& op) {
  op.Inputs("lists", kIndices, "For each feature, a length for each sample and then all ids.");
  op.Output("lengths", "An int32 for each sample.");
  op.Output("ids", "A vector.");
}

FeatureOperator::Params MergeIdLists::Infer(Specs& io) {
  Require(io.input_count() % 2 == 0, "each vector of lengths must be followed by its ids");
  const int64_t samples = FeatureCount(io.input(0));
  const InputSpec first = io.input(1);
  std::vector<std::pair<SegmentLengths, int64_t>> lists;
  int64_t total = 0;
  for (int i = 0; i < io.input_count(); i += 2) {
    RequireElements(io.input(i), samples, "samples");
    RequireSpec(io.input(i + 1), {first.dtype, io.input(i + 1).shape});
    total += lists.emplace_back(FeatureLengths(io.input(i)), FeatureCount(io.input(i + 1))).second;
    Require(total <= INT32_MAX, "there are too many ids for lengths of int32");
  }
  io.SetOutput(0, DType::kInt32, {samples});
  io.SetLateOutput(1, first.dtype);
  const auto run = [=, type = IndexTypeOf(first)](const Buffers& io) {
    auto* read = reinterpret_cast<int64_t*>(io.scratch);  // How many ids of each list.
    int64_t* const merged = std::fill_n(read, lists.size(), 0);
    for (size_t k = 0; k < lists.size(); ++k)
      lists[k].first.RequireTotal(io.inputs[2 * k], lists[k].second);
    int64_t* end = merged;
    for (int64_t sample = 0; sample < samples; ++sample) {
      int64_t* const begin = end;
      for (size_t k = 0; k < lists.size(); ++k) {
        for (int64_t left = lists[k].first.At(io.inputs[2 * k], sample); left > 0; --left)
          *end++ = type.At(io.inputs[2 * k + 1], read[k]++);
      }
      std::sort(begin, end);
      end = std::unique(begin, end);
      io.out<int32_t>(0)[sample] = static_cast<int32_t>(end - begin);
    }
    void* ids = io.late->Resize(1, {end - merged});
    for (int64_t i = 0; i < end - merged; ++i) StoreId(type, ids, i, merged[i]);
  };
  return {run, (lists.size() + total) * sizeof(int64_t)};
}

void IndexHash::Describe(Schema& op) {
  op.Input("ids", kIndices, "Any shape.");
  op.Output("rows", "Like the ids, from 0 to below modulo.").InPlace({0});
  op.Arg("seed", seed, "Chooses the hash function.");
  op.Arg("modulo", modulo, "Required. The number of rows.").AtLeast(1);
}

FeatureOperator::Params IndexHash::Infer(Specs& io) const {
  Require(modulo > 0, "needs the argument modulo");
  const TensorSpec ids = InferPointwise(io);
  return kIndices.Visit(ids.dtype, [&]<class T>(T) -> Params {
    Require(modulo <= std::numeric_limits<T>::max(), "{} cannot hold the modulo {}", ids.dtype,
            modulo);
    return {[count = ids.shape.elements(), seed = seed,
             rows = static_cast<T>(modulo)](const Buffers& io) {
      ParallelForDynamic(count, 4, [=, x = io.in<T>(0), y = io.out<T>(0)](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) y[i] = HashedId(x[i], seed, rows);
      });
    }};
  });
}

}  // namespace doppio::ops
