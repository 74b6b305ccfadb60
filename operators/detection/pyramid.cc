#include "doppio/operators/detection/pyramid.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// An image's index, and an upright box.
constexpr int64_t kRegionColumns = 5;

void DescribeLevel(Schema& op, std::string_view name, int64_t& level, std::string_view doc) {
  constexpr int64_t kHighest = 1 << 10;
  op.Arg(name, level, doc).Between(-kHighest, kHighest);
}

// Writes the first output.
struct ProposalCollector {
  ProposalCollector(const CollectRpnProposals& op, Specs& io) {
    const int levels = io.input_count() / 2;
    Require(io.input_count() == 2 * (op.max_level - op.min_level + 1),
            "takes regions and scores for each level from {} to {}, but has {} inputs",
            op.min_level, op.max_level, io.input_count());
    for (int level = 0; level < levels; ++level) {
      const InputSpec rois = io.input(level);
      Require(rois.shape.rank() == 2 && rois.shape[1] == kRegionColumns,
              "the regions {} must have {} columns", rois, kRegionColumns);
      RequireElements(io.input(levels + level), rois.shape[0], "regions");
      starts.push_back(starts.back() + rois.shape[0]);
      ScoreKey::RequireRoom({starts.back()});
    }
    kept = LimitedTo(op.limit, starts.back());
    io.SetOutput(0, DType::kFloat32, {kept, kRegionColumns});
  }

  size_t scratch_bytes() const { return starts.back() * sizeof(ScoreKey); }

  void operator()(const Buffers& io) const {
    const size_t levels = starts.size() - 1;
    auto* keys = reinterpret_cast<ScoreKey*>(io.scratch);
    for (size_t level = 0; level < levels; ++level) {
      const float* score = io.in<float>(levels + level);
      for (int64_t i = starts[level]; i < starts[level + 1]; ++i) keys[i] = ScoreKey(*score++, i);
    }
    float* result = io.out<float>(0);
    for (const ScoreKey key : SortBest({keys, keys + starts.back()}, kept)) {
      const size_t level = std::ranges::upper_bound(starts, key.position()) - starts.begin() - 1;
      result = std::copy_n(io.in<float>(level) + (key.position() - starts[level]) * kRegionColumns,
                           kRegionColumns, result);
    }
  }

  Integers starts = {0};  // Of each level among all proposals, and then their number.
  int64_t kept;
};

// Writes the outputs from `first` on.
struct RegionDistributor {
  RegionDistributor(const DistributeFpnProposals& op, Specs& io, int first, const Shape& rois)
      : op(op),
        first(first),
        levels(io.output_count() - first - 1),
        regions(rois[0]),
        columns(rois[1]) {
    Require(levels > 0 && levels == op.max_level - op.min_level + 1,
            "takes {} outputs for the levels from {} to {}, but has {}",
            first + op.max_level - op.min_level + 2, op.min_level, op.max_level, io.output_count());
    ScoreKey::RequireRoom({regions});
    for (int level = 0; level < levels; ++level) io.SetLateOutput(first + level, DType::kFloat32);
    io.SetOutput(first + levels, DType::kInt32, {regions});
  }

  size_t scratch_bytes() const { return regions * sizeof(int); }

  void operator()(const Buffers& io, const float* rois) const {
    auto* level_of = reinterpret_cast<int*>(io.scratch);
    for (int64_t i = 0; i < regions; ++i) level_of[i] = LevelOf(rois + (i + 1) * columns - 4, i);
    int32_t position = 0;
    for (int level = 0; level < levels; ++level) {
      const int64_t count = std::count(level_of, level_of + regions, level);
      auto* result = static_cast<float*>(io.late->Resize(first + level, {count, kRegionColumns}));
      for (int64_t i = 0; i < regions; ++i) {
        if (level_of[i] != level) continue;
        if (columns < kRegionColumns) *result++ = 0;
        result = std::copy_n(rois + i * columns, columns, result);
        io.out<int32_t>(first + levels)[i] = position++;
      }
    }
  }

  // It counts from the lowest level.
  int LevelOf(const float* box, int64_t region) const {
    const float area = op.format.Area(box);
    Require(area >= 0, "region {} has an area of {}, which must be at least 0", region, area);
    // The small term keeps a box of exactly the canonical size from rounding down a level.
    const float steps = std::log2(std::sqrt(area) / static_cast<float>(op.canonical_scale) + 1e-6F);
    const float level = std::floor(static_cast<float>(op.canonical_level) + steps);
    return static_cast<int>(
        std::clamp(level - static_cast<float>(op.min_level), 0.0F, static_cast<float>(levels - 1)));
  }

  DistributeFpnProposals op;
  int first;
  int levels;
  int64_t regions;
  int64_t columns;
};

// `from` is the position of the tensor among the two inputs, and the other is the indices.
CpuRecipe PermuteBatch(Specs& io, int from, bool inverse) {
  const InputSpec x = io.input(from);
  const InputSpec indices = io.input(1 - from);
  const int64_t rows = x.shape[x.Axis(0)];
  RequireSpec(indices, {indices.dtype, {rows}});
  io.SetOutput(0, x.dtype, x.shape);
  const int64_t elements = x.shape.From(1).elements();
  const auto run = [=, type = IndexTypeOf(indices),
                    bytes = elements * SizeOf(x.dtype)](const Buffers& buffers) {
    auto* sources = reinterpret_cast<int64_t*>(buffers.scratch);
    std::fill_n(sources, rows, -1);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t index = type.At(buffers.inputs[1 - from], i);
      Require(InRange(index, rows), "index {} at position {} is outside the {} rows", index, i,
              rows);
      Require(!inverse || sources[index] < 0, "index {} is there twice, but must be unique", index);
      sources[inverse ? index : i] = inverse ? i : index;
    }
    ParallelForDynamic(rows, elements, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        std::copy_n(buffers.in<std::byte>(from) + sources[i] * bytes, bytes,
                    buffers.out<std::byte>(0) + i * bytes);
      }
    });
  };
  return KernelRecipe(0, {"rows", run, rows * sizeof(int64_t)});
}

}  // namespace

void CollectRpnProposals::Describe(Schema& op) {
  op.Inputs("proposals", kFloat32,
            "The [R, 5] regions of each level, as GenerateProposals gives them, and then the [R] "
            "scores of each.");
  op.Output("rois", "The best regions, from the best down.");
  DescribeLevel(op, "rpn_min_level", min_level, "The lowest level that proposes regions.");
  DescribeLevel(op, "rpn_max_level", max_level, "The highest.");
  op.Arg("rpn_post_nms_topN", limit, "The most regions to take; below 1, all.");
}

CpuRecipe CollectRpnProposals::Infer(Specs& io) const {
  const ProposalCollector collector(*this, io);
  return KernelRecipe(0, {"sort", collector, collector.scratch_bytes()});
}

void DistributeFpnProposals::Describe(Schema& op) {
  op.Input("rois", kFloat32, "[R, 5]: an image's index and a box. Or [R, 4], all in image 0.");
  DescribeOutputsAndArgs(op);
}

void DistributeFpnProposals::DescribeOutputsAndArgs(Schema& op) {
  op.Outputs("levels",
             "The regions of each level, with 5 columns. Then, as int32, each region's position "
             "among those of all levels, with which BatchPermutation restores their order.");
  DescribeLevel(op, "roi_min_level", min_level, "The lowest level that gets regions.");
  DescribeLevel(op, "roi_max_level", max_level, "The highest.");
  DescribeLevel(op, "roi_canonical_level", canonical_level, "That of a square of the next size.");
  op.Arg("roi_canonical_scale", canonical_scale, "Its side, in pixels.").AtLeast(1);
  format.DescribePlusOne(op);
}

CpuRecipe DistributeFpnProposals::Infer(Specs& io) const {
  const InputSpec rois = io.input(0);
  Require(rois.shape.rank() == 2 && (rois.shape[1] == 4 || rois.shape[1] == kRegionColumns),
          "the regions {} must have 4 or 5 columns", rois);
  const RegionDistributor distributor(*this, io, 0, rois.shape);
  const auto run = [=](const Buffers& buffers) { distributor(buffers, buffers.in<float>(0)); };
  return KernelRecipe(0, {"loop", run, distributor.scratch_bytes()});
}

void CollectAndDistributeFpnRpnProposals::Describe(Schema& op) {
  collect.Describe(op);
  distribute.DescribeOutputsAndArgs(op);
}

CpuRecipe CollectAndDistributeFpnRpnProposals::Infer(Specs& io) const {
  const ProposalCollector collector(collect, io);
  const RegionDistributor distributor(distribute, io, 1, {collector.kept, kRegionColumns});
  const auto run = [=](const Buffers& buffers) {
    collector(buffers);
    distributor(buffers, buffers.out<float>(0));
  };
  return KernelRecipe(0, {"sort", run, collector.scratch_bytes()});
}

void BatchPermutation::Describe(Schema& op) {
  op.Input("X", kFixedSize, "[N, ...].");
  op.Input("indices", kIndices, "[N]. For the gradient, no two may be equal.");
  op.Output("Y", "Shaped like X.");
}

CpuRecipe BatchPermutation::Infer(Specs& io) { return PermuteBatch(io, 0, /*inverse=*/false); }

void BatchPermutationGradient::Describe(Schema& op) {
  op.Input("indices", kIndices, "[N], all different.");
  op.Input("dY", kFixedSize, "The gradient of the result.");
  op.Output("dX", "Shaped like dY.");
}

CpuRecipe BatchPermutationGradient::Infer(Specs& io) {
  return PermuteBatch(io, 1, /*inverse=*/true);
}

}  // namespace doppio::ops
