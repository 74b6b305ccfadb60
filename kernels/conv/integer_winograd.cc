// Integer convolution by the transforms of integer_transforms.h. A thread transforms a block of
// tiles, and for each panel of filters multiplies its 36 points and transforms the sums back.
#include <atomic>
#include <utility>

#include "doppio/kernels/conv/integer_kernels.h"
#include "doppio/kernels/conv/integer_transforms.h"
#include "doppio/kernels/gemm/integer_epilogue.h"
#include "doppio/kernels/layout/even_parts.h"

namespace doppio::ops {
namespace {

constexpr int64_t kIntegerTileSide = 4;
constexpr int64_t kIntegerPoints = 36;

// The transformed filters follow the packed panels: a cache line whose first byte says whether the
// sums are small enough, and int16 [panels, points, pairs of channels, kPanelWidth, 2].
struct IntegerWinogradLayout {
  IntegerWinogradLayout(const Convolution& conv, const IntegerConfig& config)
      : channels(conv.window.channels),
        pairs(internal::CeilDiv(channels, 2)),
        panels(PanelsOf(conv.filters)),
        panel_bytes(config.PanelBytes(conv.depth())) {}

  int64_t flag() const { return panels * panel_bytes; }
  int64_t point_bytes() const { return pairs * kPanelQuadBytes; }
  int64_t Point(int64_t panel, int64_t point) const {
    return flag() + kPanelQuadBytes + (panel * kIntegerPoints + point) * point_bytes();
  }

  int64_t channels;
  int64_t pairs;
  int64_t panels;
  int64_t panel_bytes;
};

// Returns the sum of the filter's magnitudes.
int64_t TransformIntegerFilter(const IntegerWinogradLayout& layout, int64_t filter,
                               std::byte* packed) {
  const IntegerPanel& panel = PanelAt(packed, filter / kPanelWidth * layout.panel_bytes);
  const int64_t column = filter % kPanelWidth;
  auto* const to = reinterpret_cast<int16_t*>(packed + layout.Point(filter / kPanelWidth, 0));
  const int64_t point_stride = layout.pairs * 2 * kPanelWidth;
  int64_t magnitudes = 0;
  for (int64_t c = 0; c < 2 * layout.pairs; ++c) {
    const auto tap = [&](int64_t i) {
      const int32_t w = c < layout.channels ? panel.Centered(i * layout.channels + c, column) : 0;
      magnitudes += std::abs(w);
      return w;
    };
    const auto row = [&](int64_t y) {
      return IntegerTransforms::Filter(tap(3 * y), tap(3 * y + 1), tap(3 * y + 2));
    };
    const std::array rows = {row(0), row(1), row(2)};
    int16_t* const first = to + (c / 2 * kPanelWidth + column) * 2 + c % 2;
    for (int64_t x = 0; x < 6; ++x) {
      const auto points = IntegerTransforms::Filter(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < 6; ++y)
        first[(6 * y + x) * point_stride] = static_cast<int16_t>(points[y]);
    }
  }
  return magnitudes;
}

class IntegerWinograd {
 public:
  IntegerWinograd(const Convolution& conv, const Requantization& how, const IntegerConfig& config)
      : layout_(conv, config),
        epilogue_(how),
        transforms_(GetIntegerTransforms()),
        multiply_(config.multiply_int16),
        down_(conv.window.extents[0]),
        across_(conv.window.extents[1]),
        filters_(conv.filters),
        tiles_down_(internal::CeilDiv(down_.out, kIntegerTileSide)),
        tiles_across_(internal::CeilDiv(across_.out, kIntegerTileSide)),
        tiles_(conv.window.batch * tiles_down_ * tiles_across_),
        blocks_(tiles_, kBlockTiles),
        // Whole vectors of any target. The points are an odd number of cache lines apart.
        tile_stride_(static_cast<int64_t>(internal::AlignUp(layout_.channels, 32))),
        point_stride_(blocks_.Size(0) * tile_stride_ | 32),
        worker_bytes_(sizeof(Worker) + kIntegerPoints * point_stride_ * sizeof(int16_t)) {}

  int64_t tiles() const { return tiles_; }
  size_t ScratchBytes(int threads) const { return threads * worker_bytes_ + layout_.channels; }
  bool IsExact(const Buffers& io) const {
    return io.in<bool>(IntegerInput::kPacked)[layout_.flag()];
  }

  void Run(const Buffers& io, int threads) const {
    const auto worker_at = [&](int64_t i) { return io.scratch + i * worker_bytes_; };
    for (int i = 0; i < threads; ++i) reinterpret_cast<Worker*>(worker_at(i))->block = -1;
    auto* const padding = reinterpret_cast<uint8_t*>(worker_at(threads));
    std::fill_n(padding, layout_.channels, epilogue_.ZeroPointOfA(io));
    const int64_t work = blocks_.size * kIntegerPoints * layout_.channels;
    ParallelForDynamic(blocks_.parts * layout_.panels, work, [&](Share share) {
      Worker& worker = *reinterpret_cast<Worker*>(worker_at(share.worker));
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t block = i / layout_.panels;
        if (std::exchange(worker.block, block) != block) TransformBlock(io, padding, worker);
        MultiplyPanel(io, i % layout_.panels, worker);
      }
    });
  }

 private:
  static constexpr int64_t kBlockTiles = 24;
  static constexpr int64_t kTilePixels = kIntegerTileSide * kIntegerTileSide;

  // The first pixel of a tile, in Y.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // A thread's scratch memory. Its block's transformed pixels follow it.
  struct alignas(64) Worker {
    std::array<int32_t, kBlockTiles * kIntegerPoints * kPanelWidth> products;
    std::array<Corner, kBlockTiles> corners;
    int64_t block;

    int16_t* points() { return reinterpret_cast<int16_t*>(this + 1); }
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t row = tile / tiles_across_;
    return {row / tiles_down_, row % tiles_down_ * kIntegerTileSide,
            tile % tiles_across_ * kIntegerTileSide};
  }

  void TransformBlock(const Buffers& io, const uint8_t* padding, Worker& worker) const {
    for (int64_t t = 0; t < blocks_.Size(worker.block); ++t) {
      const Corner corner = worker.corners[t] = CornerOf(blocks_.Start(worker.block) + t);
      std::array<const uint8_t*, kIntegerPoints> pixels;
#pragma GCC unroll 36
      for (int64_t i = 0; i < kIntegerPoints; ++i) {
        const int64_t y = corner.y + i / 6 - down_.pad_begin;
        const int64_t x = corner.x + i % 6 - across_.pad_begin;
        const int64_t pixel = (corner.image * down_.in + y) * across_.in + x;
        const bool inside = y >= 0 && y < down_.in && x >= 0 && x < across_.in;
        pixels[i] = inside ? io.in<uint8_t>(IntegerInput::kA) + pixel * layout_.channels : padding;
      }
      transforms_.input(pixels.data(), layout_.channels, worker.points() + t * tile_stride_,
                        point_stride_);
    }
  }

  void MultiplyPanel(const Buffers& io, int64_t panel, Worker& worker) const {
    const auto* const packed = io.in<std::byte>(IntegerInput::kPacked);
    const int64_t tiles = blocks_.Size(worker.block);
    for (int64_t point = 0; point < kIntegerPoints; ++point) {
      multiply_({reinterpret_cast<const std::byte*>(worker.points() + point * point_stride_),
                 tile_stride_ * int64_t{sizeof(int16_t)}, tiles, layout_.pairs,
                 packed + layout_.Point(panel, point), layout_.point_bytes(), 1,
                 &worker.products[point * kPanelWidth], kIntegerPoints * kPanelWidth});
    }
    const int64_t column = panel * kPanelWidth;
    const ColumnTerms terms =
        epilogue_.TermsOf(io, packed + panel * layout_.panel_bytes, layout_.panel_bytes, column,
                          std::min(kPanelWidth, filters_ - column), kWinogradCenter);
    alignas(64) std::array<int32_t, kTilePixels * kMaxNr> sums;
    for (int64_t t = 0; t < tiles; ++t) {
      transforms_.output(&worker.products[t * kIntegerPoints * kPanelWidth], sums.data());
      const auto [image, y, x] = worker.corners[t];
      for (int64_t row = 0; row < std::min(kIntegerTileSide, down_.out - y); ++row) {
        const int64_t pixel = (image * down_.out + y + row) * across_.out + x;
        epilogue_.Store(
            io, terms,
            {&sums[row * kIntegerTileSide * kMaxNr], std::min(kIntegerTileSide, across_.out - x),
             pixel * filters_ + column, filters_});
      }
    }
  }

  IntegerWinogradLayout layout_;
  IntegerEpilogue epilogue_;
  IntegerTransforms transforms_;
  IntegerBlockFunction multiply_;
  Extent down_;
  Extent across_;
  int64_t filters_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  EvenParts blocks_;
  int64_t tile_stride_;
  int64_t point_stride_;
  size_t worker_bytes_;
};

}  // namespace

int64_t IntegerWinogradBytes(const Convolution& conv, const IntegerConfig& config) {
  // Transformed filters take eight times the bytes. Larger ones would belong to a net's last
  // layers, whose images are too small to repay reading them.
  constexpr int64_t kMostChannelPairs = 256 * 256;
  constexpr int64_t kLeastChannels = 32;
  const auto suits = [](const Extent& e) {
    return e.kernel == 3 && e.stride == 1 && e.dilation == 1;
  };
  const int64_t channels = conv.window.channels;
  if (config.multiply_int16 == nullptr || conv.direct_only || conv.groups != 1 ||
      conv.window.extents.size() != 2 || !std::ranges::all_of(conv.window.extents, suits) ||
      std::min(channels, conv.filters) < kLeastChannels ||
      channels * conv.filters > kMostChannelPairs)
    return 0;
  const IntegerWinogradLayout layout(conv, config);
  return layout.Point(layout.panels, 0) - layout.flag();
}

void PackIntegerWinograd(const Convolution& conv, const IntegerConfig& config, std::byte* packed) {
  const IntegerWinogradLayout layout(conv, config);
  std::atomic<bool> exact = true;
  ParallelFor(layout.panels, kIntegerPoints * layout.point_bytes(), [&](Share share) {
    for (int64_t filter = share.begin * kPanelWidth; filter < share.end * kPanelWidth; ++filter) {
      if (TransformIntegerFilter(layout, filter, packed) * kWinogradCenter >= 1 << 25)
        exact = false;
    }
  });
  std::fill_n(packed + layout.flag(), kPanelQuadBytes, static_cast<std::byte>(exact.load()));
}

Kernel PrepareIntegerWinograd(const Convolution& conv, const Requantization& how, Kernel direct,
                              const CpuDevice& cpu, const IntegerConfig& config) {
  // A tile costs as much as this many pixels do directly, and its filters need a few tiles.
  constexpr int64_t kPixelsPerTile = 9;
  constexpr int64_t kLeastTiles = 9;
  const int64_t pixels = conv.output().outer;
  if (pixels == 0) return direct;
  const IntegerWinograd winograd(conv, how, config);
  if (winograd.tiles() < kLeastTiles || winograd.tiles() * kPixelsPerTile > pixels) return direct;
  const double share =
      static_cast<double>(winograd.tiles() * kIntegerPoints) / static_cast<double>(9 * pixels);
  return {.name = "Winograd F(4x4,3x3)",
          .run =
              [winograd, direct = std::move(direct.run), threads = cpu.threads](const Buffers& io) {
                winograd.IsExact(io) ? winograd.Run(io, threads) : direct(io);
              },
          .scratch_bytes = std::max(direct.scratch_bytes, winograd.ScratchBytes(cpu.threads)),
          .saved_flops = conv.Flops() * (1 - share),
          .operand_type = DType::kInt8};
}

}  // namespace doppio::ops
