#include "doppio/kernels/gemm/amx.h"

#ifdef DOPPIO_AMX

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {
namespace amx {
namespace {

using internal::CeilDiv;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kTileRows = 16;
constexpr int64_t kRowBytes = kPanelWidth * kWordBytes;
constexpr int64_t kTileBytes = kTileRows * kRowBytes;
constexpr int64_t kLevel1Bytes = 48 << 10;

// Two tiles of A by two of B make four of sums. Each load then serves two products.
enum Register : uint8_t { kSums00, kSums01, kSums10, kSums11, kA0, kA1, kB0, kB1, kRegisters };

// GCC's intrinsics for these take no constant expression, and hide that they read memory.
template <Register kTile>
void Zero() {
  asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
}
// What is streamed is the first to leave the level 1 cache.
template <Register kTile>
void Load(const std::byte* from, int64_t stride, bool stream = false) {
  if (stream)
    asm volatile("tileloaddt1 (%1,%2), %%tmm%c0" ::"i"(kTile), "r"(from), "r"(stride) : "memory");
  else
    asm volatile("tileloadd (%1,%2), %%tmm%c0" ::"i"(kTile), "r"(from), "r"(stride) : "memory");
}
template <Register kTile>
void Store(std::byte* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c0, (%1,%2)" ::"i"(kTile), "r"(to), "r"(stride) : "memory");
}

struct IntegerDot {
  static constexpr bool kPaddedA = false;

  template <Register kSums, Register kA, Register kB>
  static void Add() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
  }
};

struct BFloat16Dot {
  static constexpr bool kPaddedA = true;

  template <Register kSums, Register kA, Register kB>
  static void Add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
  }
};

// Shapes the tiles for `rows` rows of A and `words` of the depth, for as long as it lives.
class ConfiguredTiles {
 public:
  ConfiguredTiles(int64_t rows, int64_t words) {
    struct alignas(64) {
      std::array<uint8_t, 16> palette = {1};
      std::array<uint16_t, 16> row_bytes = {};
      std::array<uint8_t, 16> rows = {};
    } config;
    for (int tile = 0; tile < kRegisters; ++tile) {
      config.row_bytes[tile] = tile == kA0 || tile == kA1 ? words * kWordBytes : kRowBytes;
      config.rows[tile] = tile == kB0 || tile == kB1 ? words : rows;
    }
    asm volatile("ldtilecfg %0" ::"m"(config));
  }
  ConfiguredTiles(const ConfiguredTiles&) = delete;
  // Tiles in use make each switch of threads save 8 KiB, and keep the core from sleeping deeply.
  ~ConfiguredTiles() { asm volatile("tilerelease"); }
};

// Two panels of B stay in the cache while the rows of A pass over them, two tiles at a time.
//
// All tiles have one shape, because a new one would clear the sums. So the last tile of rows moves
// back until it ends with A, and a last step that is short reads a copy of B that zeros fill up.
template <class Dot>
class Multiplier {
 public:
  explicit Multiplier(const AmxBlock& block)
      : block_(block),
        row_tiles_(CeilDiv(block.rows, kTileRows)),
        tile_rows_(CeilDiv(block.rows, row_tiles_)),
        tile_words_(std::min(block.words, kTileRows)),
        steps_(block.words / tile_words_),
        tail_words_(block.words % tile_words_),
        tail_overlap_(Dot::kPaddedA ? 0 : tile_words_ - tail_words_),
        prefetch_bytes_(CeilDiv(kTileRows, CeilDiv(row_tiles_, 2)) * kRowBytes),
        streams_a_((block.rows + 2 * kPanelWidth) * block.words * kWordBytes > kLevel1Bytes) {}

  void Run() {
    const ConfiguredTiles tiles(tile_rows_, tile_words_);
    int64_t panel = 0;
    for (; panel + 2 <= block_.panels; panel += 2) MultiplyPanels<2>(panel);
    if (panel < block_.panels) MultiplyPanels<1>(panel);
  }

 private:
  template <int kPanels>
  void MultiplyPanels(int64_t panel) {
    for (int i = 0; i < kPanels && tail_words_ > 0; ++i) {
      std::byte* const tail = tails_ + i * kTileBytes;
      std::memset(tail, 0, kTileBytes);
      std::memcpy(tail + tail_overlap_ * kRowBytes,
                  block_.b + (panel + i) * block_.panel_stride + steps_ * kTileBytes,
                  tail_words_ * kRowBytes);
    }
    int64_t tile = 0;
    for (; tile + 2 <= row_tiles_; tile += 2) MultiplyTiles<2, kPanels>(tile, panel);
    if (tile < row_tiles_) MultiplyTiles<1, kPanels>(tile, panel);
  }

  int64_t FirstRow(int64_t tile) const {
    return std::min(tile * tile_rows_, block_.rows - tile_rows_);
  }

  template <int kRowTiles, int kPanels>
  [[gnu::flatten]] void MultiplyTiles(int64_t tile, int64_t panel) const {
    const AmxBlock block = block_;  // Members would be read again after each load of a tile.
    const int64_t row = FirstRow(tile);
    const int64_t rows_apart = FirstRow(tile + 1) - row;
    const bool streams_a = streams_a_;
    // Tiles are not renamed, so a load waits for the products that read its register. This order
    // gives each load other products to hide behind.
    const auto step = [&](const std::byte* a, const std::byte* b, int64_t panel_stride) {
      Load<kA0>(a, block.a_stride, streams_a);
      Load<kB0>(b, kRowBytes);
      Dot::template Add<kSums00, kA0, kB0>();
      if constexpr (kPanels == 2) {
        Load<kB1>(b + panel_stride, kRowBytes);
        Dot::template Add<kSums01, kA0, kB1>();
      }
      if constexpr (kRowTiles == 2) {
        Load<kA1>(a + rows_apart * block.a_stride, block.a_stride, streams_a);
        Dot::template Add<kSums10, kA1, kB0>();
        if constexpr (kPanels == 2) Dot::template Add<kSums11, kA1, kB1>();
      }
    };

    Zero<kSums00>();
    if constexpr (kPanels == 2) Zero<kSums01>();
    if constexpr (kRowTiles == 2) Zero<kSums10>();
    if constexpr (kRowTiles == 2 && kPanels == 2) Zero<kSums11>();

    const std::byte* a = block.a + row * block.a_stride;
    const std::byte* b = block.b + panel * block.panel_stride;
    // Between them the passes over these panels prefetch as many again, at an even pace.
    const int64_t share = prefetch_bytes_;
    const int64_t ahead = kPanels * block.panel_stride + tile / 2 * share;
    for (int64_t left = steps_; left > 0; --left, a += kRowBytes, b += kTileBytes) {
      step(a, b, block.panel_stride);
      for (int64_t offset = ahead; offset < ahead + share; offset += kRowBytes) {
        __builtin_prefetch(b + offset, 0, 2);
        if constexpr (kPanels == 2) __builtin_prefetch(b + block.panel_stride + offset, 0, 2);
      }
    }
    if (tail_words_ > 0) step(a - tail_overlap_ * kWordBytes, tails_, kTileBytes);

    const int64_t stride = block.sums_stride;
    std::byte* const upper = static_cast<std::byte*>(block.sums) + row * stride + panel * kRowBytes;
    Store<kSums00>(upper, stride);
    if constexpr (kPanels == 2) Store<kSums01>(upper + kRowBytes, stride);
    if constexpr (kRowTiles == 2) {
      std::byte* const lower = upper + rows_apart * stride;
      Store<kSums10>(lower, stride);
      if constexpr (kPanels == 2) Store<kSums11>(lower + kRowBytes, stride);
    }
  }

  const AmxBlock& block_;
  int64_t row_tiles_;
  int64_t tile_rows_;
  int64_t tile_words_;
  int64_t steps_;  // Whole ones.
  int64_t tail_words_;
  // The short step starts this many words early, so that it reads nothing past a row of A. That
  // would not do for floats: an infinity times the zeros in B is a NaN.
  int64_t tail_overlap_;
  int64_t prefetch_bytes_;  // For each step and panel.
  bool streams_a_;          // So that it does not push B out of the cache.
  alignas(64) std::byte tails_[2 * kTileBytes];
};

bool RequestTiles() {
  constexpr unsigned kFeatures = 1U << 22 | 1U << 24 | 1U << 25;  // AMX-BF16, -TILE and -INT8.
  std::array<unsigned, 4> words = {};
  auto& [eax, ebx, ecx, edx] = words;
  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
  // Older headers lack ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA.
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return (edx & kFeatures) == kFeatures &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

}  // namespace
}  // namespace amx

bool CanUseAmx() {
  // Threads and forked children inherit the permission. There is no lock for a fork to catch held.
  enum Answer : uint8_t { kUnknown, kNo, kYes };
  static constinit std::atomic<Answer> answer = kUnknown;
  if (Answer known = answer; known == kUnknown)
    answer.compare_exchange_strong(known, amx::RequestTiles() ? kYes : kNo);
  return answer == kYes;
}

bool CanUseAmxForIntegers() {
  if (!CanUseAmx()) return false;
  const std::array<std::byte, amx::kRowBytes> word = {std::byte{0xff}};  // 255 in A, and -1 in B.
  std::array<int32_t, kPanelWidth> sums = {};
  MultiplyIntegersOnAmx({.a = word.data(),
                         .rows = 1,
                         .words = 1,
                         .b = word.data(),
                         .panels = 1,
                         .sums = sums.data()});
  return sums[0] == -255;
}

void MultiplyIntegersOnAmx(const AmxBlock& block) { amx::Multiplier<amx::IntegerDot>(block).Run(); }

void MultiplyBFloat16OnAmx(const AmxBlock& block) {
  amx::Multiplier<amx::BFloat16Dot>(block).Run();
}

}  // namespace doppio::ops

#endif
