// A bitonic top-k (Shanbhag, Pirk and Madden, 2018). No two entries rank alike, so the result does
// not depend on how rows are cut up. Many short rows share a block, and a long one takes many.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/operators/index/selection_kernels.h"

namespace doppio::ops::cuda {
namespace {

constexpr int kSelectionTile = SelectionPass::kTile;

// The place of item `i`, where groups of `group` items start `spacing` apart. Both are powers of 2.
__device__ __forceinline__ int Spread(int i, int group, int spacing) {
  return (i >> (__ffs(group) - 1)) * spacing + (i & (group - 1));
}

__device__ __forceinline__ void OrderPair(Ranked* tile, int first, int second) {
  const Ranked a = tile[first];
  const Ranked b = tile[second];
  if (b < a) {
    tile[first] = b;
    tile[second] = a;
  }
}

// Merges sorted neighbours, as a bitonic sort does. Once they are longer than a run, the worse half
// of each merge is left behind. The tile starts as sorted lists of `sorted` entries.
__device__ __forceinline__ void KeepBestRuns(Ranked* tile, const SelectionPass& pass, int sorted) {
  for (int gap = sorted; gap < pass.segment; gap *= 2) {
    const int merges = kSelectionTile / (2 * gap);
    const int given = std::min(gap, pass.run);
    const int kept = std::min(2 * gap, pass.run);
    for (int pair = ThreadInBlock(); pair < merges * given; pair += kBlockSize) {
      const int i = Spread(pair, given, 2 * gap);
      OrderPair(tile, i, i ^ (gap + given - 1));
    }
    __syncthreads();
    for (int stride = given / 2; stride > 0; stride /= 2) {
      for (int pair = ThreadInBlock(); pair < merges * kept / 2; pair += kBlockSize) {
        const int i = Spread(Spread(pair, stride, 2 * stride), kept, 2 * gap);
        OrderPair(tile, i, i + stride);
      }
      __syncthreads();
    }
  }
}

// `read(row, i)` returns an entry. `padded_length` is that of a row's segments together.
template <class Read>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    SelectKernel(int64_t rows, SelectionPass pass, Divider padded_length, int sorted, Read read,
                 Ranked* runs) {
  Ranked* tile = SharedArray<Ranked>();
  const int kept = kSelectionTile / pass.segment * pass.run;
  for (int64_t block = blockIdx.x; block * kept < rows * pass.kept(); block += gridDim.x) {
    for (int slot = ThreadInBlock(); slot < kSelectionTile; slot += kBlockSize) {
      const auto [row, i] = padded_length.Divide(block * kSelectionTile + slot);
      const Ranked filler = {INT64_MIN, (int64_t{1} << 62) + i};
      tile[slot] = row < rows && i < pass.length ? read(row, i) : filler;
    }
    __syncthreads();
    KeepBestRuns(tile, pass, sorted);
    for (int i = ThreadInBlock(); i < kept; i += kBlockSize) {
      if (block * kept + i < rows * pass.kept())
        runs[block * kept + i] = tile[Spread(i, pass.run, pass.segment)];
    }
    __syncthreads();
  }
}

template <class Read>
void Select(const Queue& queue, int64_t rows, const SelectionPass& pass, int sorted,
            const Read& read, Ranked* runs) {
  const int64_t padded_length = pass.segments * pass.segment;
  Launch(
      queue,
      {CeilDiv(rows * padded_length, kSelectionTile), kBlockSize, kSelectionTile * sizeof(Ranked)},
      SelectKernel<Read>, rows, pass, Divider(padded_length), sorted, read, runs);
}

struct ReadRuns {
  __device__ Ranked operator()(int64_t row, int64_t i) const { return runs[row * length + i]; }

  const Ranked* runs;
  int64_t length;
};

template <class T>
struct ReadElements {
  __device__ Ranked operator()(int64_t row, int64_t i) const {
    const RowLayout& rows = selection.rows;
    const auto [outer, column] = inner.Divide(row);
    const T value = x[(outer * rows.length + i) * rows.inner + column];
    const bool as_it_is = selection.largest || (selection.nan_first && value != value);
    return {as_it_is ? SortKey(value) : ~SortKey(value),
            selection.last_first ? rows.length - 1 - i : i};
  }

  Selection selection;
  Divider inner;
  const T* x;
};

// Merges each row's sorted lists of `run` entries in pairs. An entry finds its own place.
struct MergeRuns {
  __device__ void operator()(int64_t at) const {
    const int64_t i = length.Divide(at).remainder;
    const Ranked* row = from + (at - i);
    const int64_t own = i & -run;
    const int64_t other = std::min(own ^ run, length.divisor());
    int64_t low = other;
    for (int64_t high = std::min(other + run, length.divisor()); low < high;) {
      const int64_t middle = (low + high) / 2;
      if (row[middle] < row[i]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    to[at - (own & run) + (low - other)] = row[i];
  }

  Divider length;
  int64_t run;
  const Ranked* from;
  Ranked* to;
};

// Reduces the runs of the first pass to one for each row, and returns where those are.
ReadRuns FinishRuns(const Queue& queue, int64_t rows, SelectionPass pass, Ranked* runs) {
  Ranked* spare = runs + rows * pass.kept();
  if (pass.run ==
      kSelectionTile) {  // Another pass would keep everything, so rows are sorted whole.
    for (int64_t run = pass.run; run < pass.kept(); run *= 2, std::swap(runs, spare))
      ForEach(queue, rows * pass.kept(), MergeRuns{Divider(pass.kept()), run, runs, spare});
    return {runs, pass.kept()};
  }
  for (; pass.segments > 1; std::swap(runs, spare)) {
    pass = SelectionPass(pass.kept(), pass.run);
    Select(queue, rows, pass, pass.run, ReadRuns{runs, pass.length}, spare);
  }
  return {runs, pass.kept()};
}

}  // namespace

template <class T>
void SelectionKernels<T>::Run(const Queue& queue, const Selection& selection, const T* x,
                              Ranked* scratch, T* values, int64_t* positions,
                              int64_t* flat_positions) {
  const RowLayout rows = selection.rows;
  const Divider inner(rows.inner);
  const SelectionPass first(rows.length, selection.k);
  Select(queue, rows.rows(), first, 1, ReadElements<T>{selection, inner, x}, scratch);
  const ReadRuns best = FinishRuns(queue, rows.rows(), first, scratch);

  const Divider k(selection.k);
  const bool last_first = selection.last_first;
  ForEach(queue, rows.rows() * selection.k, [=] __device__(int64_t at) {
    const Divider::Result column = inner.Divide(at);
    const Divider::Result rank = k.Divide(column.quotient);
    int64_t position = -1;
    int64_t source = -1;
    if (rank.remainder < rows.length) {
      position = best(rank.quotient * rows.inner + column.remainder, rank.remainder).position;
      if (last_first) position = rows.length - 1 - position;
      source = (rank.quotient * rows.length + position) * rows.inner + column.remainder;
    }
    positions[at] = position;
    if (values != nullptr) values[at] = source >= 0 ? x[source] : 0;
    if (flat_positions != nullptr) flat_positions[at] = source;
  });
}

template struct SelectionKernels<float>;
template struct SelectionKernels<double>;
template struct SelectionKernels<int32_t>;
template struct SelectionKernels<int64_t>;

}  // namespace doppio::ops::cuda
