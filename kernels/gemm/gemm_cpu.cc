// Each thread takes parts of C. Unless B is packed already, it packs what they need of B, a block
// at a time. Where B is used too few times to repay that, a library reads it in place.
#include <atomic>

#include "doppio/kernels/gemm/bfloat16.h"
#include "doppio/kernels/gemm/gemm.h"
#include "doppio/kernels/gemm/partition.h"

namespace doppio::ops {
namespace {

GemmSize GemmSizeOf(const GemmParams& g) { return {g.BatchShape().elements(), g.m, g.n, g.k}; }

Epilogue EpilogueFor(const GemmParams& g, const Buffers& io) {
  size_t next = 2;
  const auto take = [&](bool present) { return present ? io.in<float>(next++) : nullptr; };
  return {take(g.scale), take(g.bias), take(g.residual), g.clamp};
}

// `multiply(args, bias, scratch)` computes one part, and returns false if it ran out of memory.
template <class Multiply>
Kernel PrepareParts(std::string name, const GemmParams& g, const GemmPartition& partition,
                    size_t worker_bytes, const CpuDevice& cpu, const Multiply& multiply) {
  const int64_t elements = g.ResultShape().elements();
  const auto run = [=](const Buffers& io) {
    std::atomic<bool> failed = false;
    partition.ForEachPart([&](const GemmPart& part, int worker) {
      const auto& [product, rows, columns, depth_part, depth] = part;
      const Odometer at(g.batch, product);
      float* c = io.out<float>(0) + depth_part * elements + product * g.m * g.n;
      const UnpackedGemmArgs args = {rows.size(),
                                     depth.size(),
                                     columns.size(),
                                     g.a.In(io.inputs[0]).From(rows.begin, depth.begin, at.a()),
                                     g.b.In(io.inputs[1]).From(depth.begin, columns.begin, at.b()),
                                     c + rows.begin * g.n + columns.begin,
                                     g.n};
      const float* bias = g.bias && depth_part == 0 ? io.in<float>(2) + columns.begin : nullptr;
      if (!multiply(args, bias, io.scratch + worker * worker_bytes)) failed = true;
    });
    Require(!failed, "out of memory");
  };
  return SummingParts({std::move(name), run, partition.workers(cpu.threads) * worker_bytes},
                      partition.depth_parts(), elements, cpu);
}

// The largest part that the library gets, or nothing if packing B is faster.
std::optional<GemmSize> LibraryPartSize(const GemmParams& g) {
  constexpr int64_t kMinElements = 4096;  // Of the large operand, to repay the call.
  if ((g.m <= 4 || g.n == 1) && g.k * std::max(g.m, g.n) >= kMinElements) {
    // These kernels keep one float32 sum for the whole depth, or one in each lane where the large
    // operand is contiguous along it. A longer sum would miss the promised accuracy.
    const bool along_depth = g.n == 1 ? g.m > 1 && !g.a.transposed : g.b.transposed;
    return along_depth ? GemmSize{0, 256, 256, 4096} : GemmSize{0, 4096, 4096, 512};
  }
  constexpr int64_t kMaxRows = 128;
  if (!g.b.transposed && g.m <= kMaxRows && g.m * g.k * g.n >= 8 * kMinElements)
    return GemmSize{0, kMaxRows, 1024, 4096};
  return std::nullopt;
}

Kernel PrepareLibrary(const GemmParams& g, const GemmConfig& config, const GemmSize& most,
                      const CpuDevice& cpu) {
  const auto multiply = [config](const UnpackedGemmArgs& part, const float* bias, std::byte*) {
    for (int64_t row = 0; bias != nullptr && row < part.m; ++row)
      std::copy_n(bias, part.n, part.c + row * part.c_stride);
    return config.library(part, /*accumulate=*/bias != nullptr);
  };
  const auto partition = GemmPartition::Coarse(GemmSizeOf(g), most, cpu.threads);
  return PrepareParts(config.library_name, g, partition, 0, cpu, multiply);
}

Kernel PreparePacking(const GemmParams& g, const GemmConfig& config, const CpuDevice& cpu) {
  // Many rows pass fastest over a large block of B, and few over one that is still in the cache.
  const bool few_rows = g.m <= kBlockRows;
  const int64_t max_depth = few_rows ? 1024 : 2048;
  const GemmSize most = {0, 1024, few_rows ? kMaxNr : 512, kBlocksPerSum * max_depth};
  const auto partition = GemmPartition::Coarse(GemmSizeOf(g), most, cpu.threads);
  const int64_t block_depth = std::min(max_depth, g.k);
  // The elements of a row of a transposed A lie far apart, often all in one set of the cache.
  const bool packs_a = g.a.transposed && !few_rows && config.pack_a != nullptr;
  const size_t a_bytes = packs_a ? block_depth * kBlockRows * SizeOf(g.a.dtype) : 0;
  const size_t b_bytes =
      config.PackedDepth(block_depth) * partition.most_columns() * SizeOf(g.b.dtype);

  const auto multiply = [=, packed_rows = PackedRowOffsets(packs_a ? kBlockRows : 0, block_depth)](
                            const UnpackedGemmArgs& part, const float* bias, std::byte* scratch) {
    const ElementPointer packed_b(scratch, part.b.first.element_bytes);
    const ElementPointer packed_a(scratch + b_bytes, part.a.first.element_bytes);
    const int64_t blocks = internal::CeilDiv(part.k, block_depth);
    for (int64_t i = 0, first = 0; i < blocks; ++i) {
      const int64_t depth = (part.k - first) / (blocks - i);
      config.pack_b(part.b.From(first, 0), depth, part.n, scratch,
                    config.PackedDepth(depth) * kPanelWidth);
      for (int64_t row = 0, rows = 0; row < part.m; row += rows) {
        rows = packs_a ? std::min(kBlockRows, part.m - row) : part.m;
        GemmLhs a = GemmLhs::Of(part.a.From(row, first), depth);
        if (packs_a) {
          config.pack_a({a.first, a.step}, depth, rows, scratch + b_bytes,
                        block_depth * kPanelWidth);
          a = {packed_a, depth, 0, packed_rows.data(), kPanelWidth};
        }
        float* c = part.c + row * part.c_stride;
        config.gemm({rows, part.n, a, packed_b, c, part.c_stride,
                     i == 0 ? Epilogue{.shift = bias} : Epilogue{.residual = c}});
      }
      first += depth;
    }
    return true;
  };
  return PrepareParts("packing", g, partition, a_bytes + b_bytes, cpu, multiply);
}

// Calls `multiply(args, part, worker)` for each part of a product whose B is packed to `depth`.
template <class Multiply>
void ForEachPackedPart(const GemmParams& g, const GemmPartition& partition, int64_t depth,
                       const Buffers& io, const Multiply& multiply) {
  const MatrixView a = g.a.In(io.inputs[0]);
  const ElementPointer b = g.b.In(io.inputs[1]).first;
  const Epilogue epilogue = EpilogueFor(g, io);
  partition.ForEachPart([&](const GemmPart& part, int worker) {
    const Odometer at(g.batch, part.product);
    const int64_t column = part.columns.begin;
    const int64_t offset = (part.product * g.m + part.rows.begin) * g.n + column;
    multiply({part.rows.size(), part.columns.size(),
              GemmLhs::Of(a.From(part.rows.begin, 0, at.a()), g.k), b + (at.b() + column * depth),
              io.out<float>(0) + offset, g.n, epilogue.From(column, offset)},
             part, worker);
  });
}

Kernel PrepareForPackedB(const GemmParams& g, const GemmConfig& config, const CpuDevice& cpu) {
  return {"packed",
          [g, multiply = config.gemm, depth = config.PackedDepth(g.k),
           partition = GemmPartition::Fine(GemmSizeOf(g), cpu.threads)](const Buffers& io) {
            ForEachPackedPart(
                g, partition, depth, io,
                [&](const PackedGemmArgs& args, const GemmPart&, int) { multiply(args); });
          }};
}

// A batch of these can be long, so each costs as little as possible to set up.
Kernel PrepareSmall(const GemmParams& g, const GemmConfig& config) {
  return {"small",
          [g, count = g.BatchShape().elements(), multiply = config.small](const Buffers& io) {
            const MatrixView a = g.a.In(io.inputs[0]);
            const MatrixView b = g.b.In(io.inputs[1]);
            const float* bias = g.bias ? io.in<float>(2) : nullptr;
            ParallelForDynamic(count, g.m * g.k * PanelsOf(g.n) + 64, [&](Share share) {
              UnpackedGemmArgs args = {g.m, g.k, g.n, a, b, nullptr, g.n};
              Odometer at(g.batch, share.begin);
              for (int64_t i = share.begin; i < share.end; ++i, at.Advance()) {
                args.a.first = a.first + at.a();
                args.b.first = b.first + at.b();
                args.c = io.out<float>(0) + i * g.m * g.n;
                multiply(args, bias);
              }
            });
          }};
}

// The kernels for an unpacked B may sum in several passes over C, so the epilogue gets its own.
Kernel PrepareWithEpiloguePass(const GemmParams& g, const GemmConfig& config,
                               const CpuDevice& cpu) {
  Kernel kernel = PrepareGemm({g.m, g.k, g.n, g.a, g.b, g.batch}, config, cpu);
  const int64_t rows = g.BatchShape().elements() * g.m;
  const size_t offset = internal::AlignUp(kernel.scratch_bytes);
  kernel.scratch_bytes = offset + rows * g.n * sizeof(float);
  kernel.run = [=, product = std::move(kernel.run), apply = ChooseEpilogue()](const Buffers& io) {
    auto* const sums = reinterpret_cast<float*>(io.scratch + offset);
    product({io.inputs, std::array<void*, 1>{sums}, io.scratch});
    const Epilogue epilogue = EpilogueFor(g, io);
    ParallelFor(rows, g.n, [&](Share share) {
      for (int64_t i = share.begin * g.n; i < share.end * g.n; i += g.n)
        apply(sums + i, g.n, epilogue.From(0, i), io.out<float>(0) + i);
    });
  };
  return kernel;
}

}  // namespace

Kernel SummingParts(const Kernel& terms, int64_t parts, int64_t elements, const CpuDevice& cpu) {
  if (parts <= 1 || elements == 0) return terms;
  Chain chain;
  const Slot all = chain.Temporary(parts * elements * sizeof(float));
  std::vector<Slot> inputs(Chain::kMaxSlots);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = In(i);
  chain.Add(terms, inputs, {all});
  chain.Add(PrepareReduction({Reducer::kSum, DType::kFloat32, {parts, elements}, {elements}}, cpu),
            {all}, {Out(0)});
  return chain.Finish(terms.name);
}

Kernel PrepareGemm(const GemmParams& g, const GemmConfig& config, const CpuDevice& cpu) {
  Require(g.bias || !g.scale, "a matrix product with a scale must have a bias too");
  const bool has_terms = g.k > 0 && g.ResultShape().elements() > 0;
  if (has_terms && g.packed_b) return PrepareForPackedB(g, config, cpu);
  if (!g.only_adds_bias()) return PrepareWithEpiloguePass(g, config, cpu);
  if (!has_terms) return PrepareBiasFill(g.bias, {g.n}, g.ResultShape(), cpu);
  if (config.small != nullptr && std::max({g.m, g.k, g.n}) <= GemmConfig::kMaxSmallSide)
    return PrepareSmall(g, config);
  const auto most = config.library != nullptr ? LibraryPartSize(g) : std::nullopt;
  return most ? PrepareLibrary(g, config, *most, cpu) : PreparePacking(g, config, cpu);
}

Kernel PrepareGemm(const GemmParams& g, const BFloat16GemmConfig& config, const CpuDevice& cpu) {
  Require(g.packed_b && !g.a.transposed,
          "a product in bfloat16 needs a packed B, and an A that is not transposed");
  if (g.k == 0 || g.ResultShape().elements() == 0) return PrepareGemm(g, Float32GemmConfig(), cpu);
  const RoundingGemm rounding(config, g.m, g.k, cpu.threads);
  const auto run = [g, rounding, depth = config.PackedDepth(g.k),
                    partition =
                        GemmPartition::Fine(GemmSizeOf(g), cpu.threads)](const Buffers& io) {
    rounding.Start(io.scratch);
    ForEachPackedPart(g, partition, depth, io,
                      [&](const PackedGemmArgs& args, const GemmPart& part, int worker) {
                        rounding.Multiply(args, part, worker, io.scratch);
                      });
  };
  return {.name = fmt::format("packed, {}", config.name),
          .run = run,
          .scratch_bytes = rounding.scratch_bytes(),
          .operand_type = DType::kBFloat16};
}

Kernel PrepareGemm(const GemmParams& g, const CpuDevice& cpu) {
  if (g.a.dtype == DType::kFloat32 && g.b.dtype == DType::kBFloat16)
    return PrepareGemm(g, BestBFloat16GemmConfig(), cpu);
  // A new pair of element types adds its config to this list.
  for (const GemmConfig& config : {Float32GemmConfig()}) {
    if (config.a_type == g.a.dtype && config.b_type == g.b.dtype)
      return PrepareGemm(g, config, cpu);
  }
  Fail("there is no CPU kernel that multiplies {} by {} matrices", g.a.dtype, g.b.dtype);
}

}  // namespace doppio::ops
