#include "doppio/operators/movement/resample.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

using body::AxisMap;

// Elements of a result's row that come from consecutive ones of the source's, or from nowhere.
struct Piece {
  int64_t source;
  int64_t count;
};

class Rows {
 public:
  explicit Rows(const body::Resampling& plan)
      : in(plan.across.in * plan.inner), out(plan.across.out * plan.inner) {
    for (int64_t x = 0; x < plan.across.out; ++x) {
      const int64_t source = plan.across.SourceOf(x) * plan.inner;
      if (!pieces_.empty() && pieces_.back().source >= 0 &&
          pieces_.back().source + pieces_.back().count == source) {
        pieces_.back().count += plan.inner;
      } else {
        pieces_.push_back({source, plan.inner});
      }
    }
    // Where pieces are short, a look-up for each element beats a loop for each piece.
    if (plan.across.rule == AxisMap::kConstant || out > 4 * std::ssize(pieces_)) return;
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

Kernel PrepareResampling(const body::Resampling& plan) {
  return {"rows", [plan, rows = Rows(plan)](const Buffers& io) {
            ParallelForDynamic(plan.planes * plan.down.out, rows.out, [&](Share share) {
              int64_t plane = share.begin / plan.down.out;
              int64_t position = share.begin % plan.down.out;
              const float* previous = nullptr;
              for (int64_t row = share.begin; row < share.end; ++row) {
                const int64_t source = plan.down.SourceOf(position);
                const float* x = source == AxisMap::kNowhere
                                     ? nullptr
                                     : io.in<float>(0) + (plane * plan.down.in + source) * rows.in;
                float* y = io.out<float>(0) + row * rows.out;
                if (x == nullptr) {
                  std::fill_n(y, rows.out, plan.value);
                } else if (x == previous) {
                  std::copy_n(y - rows.out, rows.out, y);
                } else {
                  rows.Take(x, plan.value, y);
                }
                previous = x;
                if (++position == plan.down.out)
                  std::tie(plane, position) = std::pair(plane + 1, 0);
              }
            });
          }};
}

Kernel PrepareResamplingGradient(const body::Resampling& plan) {
  return {"rows", [plan, rows = Rows(plan)](const Buffers& io) {
            ParallelForDynamic(plan.planes, plan.down.out * rows.out, [&](Share share) {
              for (int64_t plane = share.begin; plane < share.end; ++plane) {
                float* dx = io.out<float>(0) + plane * plan.down.in * rows.in;
                std::fill_n(dx, plan.down.in * rows.in, 0.0F);
                for (int64_t y = 0; y < plan.down.out; ++y) {
                  const int64_t source = plan.down.SourceOf(y);
                  if (source == AxisMap::kNowhere) continue;
                  rows.AddBack(io.in<float>(0) + (plane * plan.down.out + y) * rows.out,
                               dx + source * rows.in);
                }
              }
            });
          }};
}

}  // namespace doppio::ops
