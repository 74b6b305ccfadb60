// The online softmax, and the merging of parts. softmax_tiles.cuh has the products.
#include <cmath>
#include <limits>

#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/cuda/thread_group.cuh"
#include "doppio/operators/attention/softmax_tiles.cuh"

namespace doppio::ops::cuda {
namespace {

using namespace softmax_tiles;

// Finite, so that a tile of nothing but masked keys has weights of 0 and not NaN.
constexpr float kNoTop = std::numeric_limits<float>::lowest();
constexpr float kHidden = -std::numeric_limits<float>::infinity();

// What a sum of weights for `top` is multiplied by once the top is `new_top`. A NaN in a row's
// scores, or +infinity, makes only its RowTotal::sum NaN, so that `undefined` can still be 0.
__device__ __forceinline__ float Rescaling(float top, float new_top) {
  return fmaxf(expf(top - new_top), 0);
}

__device__ __forceinline__ float Normalizer(const Job& job, float sum) {
  return sum > 0 ? 1 / sum : job.undefined;
}

// Every thread of the block must make each call.
template <int kRows>
class AttentionBlock {
 public:
  __device__ __forceinline__ AttentionBlock(const Job& job, int64_t number) : job_(job) {
    const auto take = [&](int64_t count) {
      const int64_t digit = number % count;
      number /= count;
      return digit;
    };
    const int64_t first_row = take(job.row_tiles()) * kTileRows;
    const int first_column = static_cast<int>(take(job.column_tiles())) * Job::kTileColumns;
    const int64_t part = take(job.parts());
    const int64_t first_head = number * job.group_size;
    rows_ = Least(job.rows() - first_row, kTileRows);
    first_key_ = static_cast<int>(part) * job.part_keys;
    end_key_ = Least(first_key_ + job.part_keys, job.keys);
    if (job.causal) end_key_ = Least(first_row % job.queries + rows_, Least(job.queries, end_key_));
    __syncthreads();  // Earlier reads of the block's memory must finish first.
    ListRow(first_head, first_row);
    if (ThreadInBlock() == kBlockSize - 1) {
      memory().k = job.k + job.k_matrices.OffsetOf(first_head);
      memory().v = job.v + job.v_matrices.OffsetOf(first_head) + first_column;
      memory().first_total = (part * job.groups + number) * job.rows() + first_row;
      memory().first_column = first_column;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows; ++i) totals_[i] = {kNoTop, 0};
  }

  __device__ __forceinline__ void Run() {
    // A mask on the probabilities needs them finished, so a first pass only finds the totals.
    const bool twice = job_.masks_probabilities;
#pragma unroll 1
    for (int pass = twice ? 0 : 1; pass < 2; ++pass) {
      const bool knows_totals = twice && pass == 1;
      for (int key = first_key_; key < end_key_; key += Job::kTileKeys) {
        ComputeScores(key);
        ApplyMasks(key, /*after_softmax=*/false);
        knows_totals ? Normalize(key) : Exponentiate();
        if (knows_totals) ApplyMasks(key, /*after_softmax=*/true);
        if (pass == 1) AddValues(key);
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) totals_[i].sum = GroupSum(totals_[i].sum, kLanes);
    }
    Store();
  }

 private:
  static constexpr int kTileRows = kRows * kLanes;

  __device__ static int Row(int i) { return line() * kRows + i; }
  __device__ static int Key(int first, int e) { return first + lane() + e * kLanes; }

  __device__ __forceinline__ void ListRow(int64_t first_head, int64_t first_row) const {
    const int row = ThreadInBlock();
    if (row < rows_) {
      const int64_t head = first_head + (first_row + row) / job_.queries;
      const int64_t query = (first_row + row) % job_.queries;
#pragma unroll 1
      for (int i = 0; i < Job::kFirstMask + job_.mask_count; ++i)
        memory().offsets[i][row] = job_.by_row[i].OffsetOf(head, query);
      memory().visible_keys[row] = job_.causal ? Least(query + 1, job_.keys) : job_.keys;
    } else if (row < kTileRows) {
      memory().visible_keys[row] = 0;
    }
  }

  __device__ __forceinline__ void ComputeScores(int key) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) scores_[i] = {};
    for (int column = 0; column < job_.width; column += kSlice) {
      LoadQueriesAndKeys<kRows>(job_, rows_, key, end_key_ - key, column);
      const int packs = Row(0) < rows_ ? Least(CeilDiv(job_.width - column, kSize), kLanes) : 0;
      MultiplyByKeys(packs, scores_);
    }
    ForEachScore(key, [](float& score, int, int, bool visible) {
      if (!visible) score = kHidden;
    });
  }

  // Calls `visit(score, row, key, whether the row sees the key)` for this thread's scores.
  template <class Visit>
  __device__ __forceinline__ void ForEachScore(int first_key, const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int visible = memory().visible_keys[Row(i)];
#pragma unroll
      for (int e = 0; e < kSize; ++e)
        visit(scores_[i].elements[e], i, Key(first_key, e), Key(first_key, e) < visible);
    }
  }

  __device__ __forceinline__ void ApplyMasks(int first_key, bool after_softmax) {
#pragma unroll 1
    for (int m = 0; m < job_.mask_count; ++m) {
      const Job::Mask& mask = job_.masks[m];
      if (mask.follows_softmax != after_softmax) continue;
      const bool repeats = job_.by_row[Job::kFirstMask + m].column_stride == 0;
      ForEachScore(first_key, [&](float& score, int i, int key, bool visible) {
        if (!visible) return;
        const int64_t at = memory().offsets[Job::kFirstMask + m][Row(i)] + (repeats ? 0 : key);
        if (!mask.has_flags) {
          score += static_cast<const float*>(mask.values)[at];
        } else if ((static_cast<const uint8_t*>(mask.values)[at] != 0) != mask.keeps_if) {
          score = mask.adds_fill ? score + mask.fill : mask.fill;
        }
      });
    }
  }

  // Turns the scores into weights. Until the last tile, each lane has its own share of the sum.
  __device__ __forceinline__ void Exponentiate() {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Job::RowTotal& total = totals_[i];
      float top = total.top;
#pragma unroll
      for (int e = 0; e < kSize; ++e) top = fmaxf(top, scores_[i][e]);
      top = WarpReduce(top, kLanes, [](float a, float b) { return fmaxf(a, b); });
      const float rescaling = Rescaling(total.top, top);
      const Floats weights =
          MapPack([&](float score) { return expf(score - top) * job_.weight_scale; }, scores_[i]);
      total = {top,
               total.sum * rescaling + ((weights[0] + weights[1]) + (weights[2] + weights[3]))};
      scores_[i] = MapPack([](float weight) { return fmaxf(weight, 0); }, weights);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice)
        sums_[slice][i] = MapPack([=](float sum) { return sum * rescaling; }, sums_[slice][i]);
    }
  }

  // Turns the scores into probabilities, once the totals are known.
  __device__ __forceinline__ void Normalize(int first_key) {
    ForEachScore(first_key, [&](float& score, int i, int, bool visible) {
      const float weight = Rescaling(score, totals_[i].top) * job_.weight_scale;
      score = visible ? weight * Normalizer(job_, totals_[i].sum) : 0;
    });
  }

  __device__ __forceinline__ void AddValues(int key) {
    const int64_t pitch = job_.v_matrices.row_stride;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const int columns = job_.value_width - memory().first_column - slice * kSlice;
      if (columns <= 0) break;
      const auto v = Fetch<kSize>(memory().v + key * pitch + slice * kSlice, end_key_ - key,
                                  columns, [=](int row) { return row * pitch; });
      __syncthreads();  // Earlier reads of the tiles must finish first.
#pragma unroll
      for (int i = 0; i < kSize; ++i) memory().q_or_v[line() + i * kLanes][lane()] = v[i];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (slice == 0) memory().k_or_weights[Row(i)][lane()] = scores_[i];
      }
      __syncthreads();
      if (Row(0) < rows_ && lane() * kSize < columns) MultiplyByValues(sums_[slice]);
    }
  }

  __device__ __forceinline__ void Store() const {
    const bool is_part = job_.part_sums != nullptr;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (Row(i) >= rows_) break;
      const int64_t total = memory().first_total + Row(i);
      if (is_part && memory().first_column == 0 && lane() == 0)
        job_.part_totals[total] = totals_[i];
      float* const row = is_part ? job_.part_sums + total * job_.value_width
                                 : job_.y + memory().offsets[Job::kY][Row(i)];
      const float factor =
          is_part || job_.masks_probabilities ? 1 : Normalizer(job_, totals_[i].sum);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        const int column = memory().first_column + slice * kSlice + lane() * kSize;
        PackRange<float>::From(column, job_.value_width - column)
            .Store(MapPack([=](float sum) { return sum * factor; }, sums_[slice][i]), row);
      }
    }
  }

  const Job& job_;
  int rows_;
  int first_key_;
  int end_key_;
  Floats scores_[kRows] = {};
  Floats sums_[kSlices][kRows] = {};
  Job::RowTotal totals_[kRows];
};

template <int kTileRows>
__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    SoftmaxAttentionKernel(const __grid_constant__ Job job, int64_t blocks) {
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x)
    AttentionBlock<kTileRows / kLanes>(job, block).Run();
}

// For one element of Y.
struct MergeParts {
  __device__ __forceinline__ void operator()(int64_t element) const {
    const int64_t row = element / job.value_width;
    float top = kNoTop;
    for (int part = 0; part < parts; ++part)
      top = fmaxf(top, job.part_totals[part * rows + row].top);
    float weights = 0;
    float sum = 0;
    for (int part = 0; part < parts; ++part) {
      const Job::RowTotal total = job.part_totals[part * rows + row];
      const float rescaling = Rescaling(total.top, top);
      weights += total.sum * rescaling;
      sum += job.part_sums[part * rows * job.value_width + element] * rescaling;
    }
    const int64_t at = job.by_row[Job::kY].OffsetOf(row / job.queries, row % job.queries);
    job.y[at + element % job.value_width] = sum * Normalizer(job, weights);
  }

  Job job;
  int64_t rows;
  int64_t parts;
};

}  // namespace

void SoftmaxAttention(const Queue& queue, const Job& job) {
  Launch(queue, {job.blocks(), kBlockSize, sizeof(BlockMemory)},
         job.tile_rows == Job::kSmallTileRows ? SoftmaxAttentionKernel<Job::kSmallTileRows>
                                              : SoftmaxAttentionKernel<Job::kLargeTileRows>,
         job, job.blocks());
  const int64_t rows = job.groups * job.rows();
  if (job.parts() > 1) ForEach(queue, rows * job.value_width, MergeParts{job, rows, job.parts()});
}

}  // namespace doppio::ops::cuda
