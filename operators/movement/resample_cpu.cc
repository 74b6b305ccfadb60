#include "doppio/operators/movement/resamplings.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Elements of a result's row that come from consecutive ones of the source's, or from nowhere.
struct Piece {
  int64_t source;
  int64_t count;
};

class Rows {
 public:
  explicit Rows(const Resampling& resampling)
      : in(resampling.across.in * resampling.inner), out(resampling.across.out * resampling.inner) {
    for (int64_t x = 0; x < resampling.across.out; ++x) {
      const int64_t source = resampling.across.SourceOf(x) * resampling.inner;
      if (!pieces_.empty() && pieces_.back().source >= 0 &&
          pieces_.back().source + pieces_.back().count == source) {
        pieces_.back().count += resampling.inner;
      } else {
        pieces_.push_back({source, resampling.inner});
      }
    }
    // Where pieces are short, a look-up for each element beats a loop for each piece.
    if (resampling.across.rule == AxisMap::kConstant || out > 4 * std::ssize(pieces_)) return;
    for (const auto [source, count] : pieces_) {
      for (int64_t i = 0; i < count; ++i) sources_.push_back(source + i);
    }
  }

  void Take(const float* x, float value, float* y) const {
    for (const int64_t source : sources_) *y++ = x[source];
    if (!sources_.empty()) return;
    for (const auto [source, count] : pieces_)
      y = source < 0 ? std::fill_n(y, count, value) : std::copy_n(x + source, count, y);
  }

  void AddBack(const float* dy, float* dx) const {
    for (const int64_t source : sources_) dx[source] += *dy++;
    if (!sources_.empty()) return;
    for (const Piece piece : pieces_) {
      const int64_t count = piece.source < 0 ? 0 : piece.count;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) dx[piece.source + i] += dy[i];
      dy += piece.count;
    }
  }

  int64_t in;
  int64_t out;

 private:
  std::vector<Piece> pieces_;
  std::vector<int64_t> sources_;
};

}  // namespace

Kernel Resampler::Cpu(const Resampling& resampling, const CpuDevice&) {
  return {"rows", [resampling, rows = Rows(resampling)](const Buffers& io) {
            ParallelForDynamic(resampling.planes * resampling.down.out, rows.out, [&](Share share) {
              int64_t plane = share.begin / resampling.down.out;
              int64_t position = share.begin % resampling.down.out;
              const float* previous = nullptr;
              for (int64_t row = share.begin; row < share.end; ++row) {
                const int64_t source = resampling.down.SourceOf(position);
                const float* x =
                    source == AxisMap::kNowhere
                        ? nullptr
                        : io.in<float>(0) + (plane * resampling.down.in + source) * rows.in;
                float* y = io.out<float>(0) + row * rows.out;
                if (x == nullptr) {
                  std::fill_n(y, rows.out, resampling.value);
                } else if (x == previous) {
                  std::copy_n(y - rows.out, rows.out, y);
                } else {
                  rows.Take(x, resampling.value, y);
                }
                previous = x;
                if (++position == resampling.down.out)
                  std::tie(plane, position) = std::pair(plane + 1, 0);
              }
            });
          }};
}

Kernel ResamplerGradient::Cpu(const Resampling& resampling, const CpuDevice&) {
  return {"rows", [resampling, rows = Rows(resampling)](const Buffers& io) {
            ParallelForDynamic(resampling.planes, resampling.down.out * rows.out, [&](Share share) {
              for (int64_t plane = share.begin; plane < share.end; ++plane) {
                float* dx = io.out<float>(0) + plane * resampling.down.in * rows.in;
                std::fill_n(dx, resampling.down.in * rows.in, 0.0F);
                for (int64_t y = 0; y < resampling.down.out; ++y) {
                  const int64_t source = resampling.down.SourceOf(y);
                  if (source == AxisMap::kNowhere) continue;
                  rows.AddBack(io.in<float>(0) + (plane * resampling.down.out + y) * rows.out,
                               dx + source * rows.in);
                }
              }
            });
          }};
}

}  // namespace doppio::ops
