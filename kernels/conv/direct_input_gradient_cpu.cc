// dX is a convolution of dY with the reversed filters. With a stride, a pixel of dX meets only some
// of the taps, and which ones depends on its phase: its position modulo the stride. Each phase is a
// convolution of its own at stride 1.
#include <numeric>

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/copy/bytes.h"

namespace doppio::ops {
namespace {

struct AxisPhase {
  int64_t phase;
  // Of the reversed filter.
  int64_t first_tap;
  int64_t tap_step;
  Extent extent;  // From dY to the phase's pixels.
};

// The phases that any tap reaches.
std::vector<AxisPhase> PhasesOf(const Extent& e) {
  const int64_t common = std::gcd(e.stride, e.dilation);
  const int64_t tap_step = e.stride / common;
  std::vector<AxisPhase> phases;
  for (int64_t tap = 0; tap < std::min(tap_step, e.kernel); ++tap) {
    // The pixel of dX that this tap links with the first one of dY.
    const int64_t origin = (e.kernel - 1 - tap) * e.dilation - e.pad_begin;
    const int64_t phase = (origin % e.stride + e.stride) % e.stride;
    if (phase >= e.in) continue;
    phases.push_back({phase,
                      tap,
                      tap_step,
                      {.in = e.out,
                       .out = internal::CeilDiv(e.in - phase, e.stride),
                       .kernel = internal::CeilDiv(e.kernel - tap, tap_step),
                       .dilation = e.dilation / common,
                       .pad_begin = (origin - phase) / e.stride}});
  }
  return phases;
}

struct Phase {
  Convolution conv;
  int64_t first_pixel;  // As an offset into dX.
  std::vector<int64_t> taps;
};

std::vector<Phase> PhasesOf(const Convolution& conv, const OutputStrides& dx) {
  const Window dy = {conv.window.channels_last, conv.window.batch, conv.filters, {}};
  std::vector<Phase> phases = {{{dy, conv.window.channels, conv.groups}, 0, {0}}};
  const std::array<Extent, 3> extents = conv.window.ThreeExtents();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    std::vector<Phase> longer;
    for (const Phase& so_far : phases) {
      for (const AxisPhase& next : PhasesOf(extents[axis])) {
        Phase& phase = longer.emplace_back(
            Phase{so_far.conv, so_far.first_pixel + next.phase * dx.pixels[axis + 1], {}});
        phase.conv.window.extents.push_back(next.extent);
        for (const int64_t outer : so_far.taps) {
          for (int64_t tap = next.first_tap; tap < extents[axis].kernel; tap += next.tap_step)
            phase.taps.push_back(outer * extents[axis].kernel + tap);
        }
      }
    }
    phases = std::move(longer);
  }
  return phases;
}

// (W) -> (the packed filters of one phase after another)
Kernel PreparePhaseFilters(const FilterLayout& layout, const std::vector<Phase>& phases) {
  if (phases.size() == 1 && std::ssize(phases[0].taps) == layout.taps)
    return PreparePackFilters(layout);
  const auto run = [layout, phases](const Buffers& io) {
    auto* const all = reinterpret_cast<float*>(io.scratch);
    PackFilters(layout, io.in<float>(0), all);
    const int64_t panels = layout.groups * PanelsOf(layout.filters);
    const int64_t tap_elements = layout.channels * kPanelWidth;
    ParallelForDynamic(panels, layout.taps * tap_elements, [&](Share share) {
      float* first = io.out<float>(0);
      for (const Phase& phase : phases) {
        float* to = first + share.begin * std::ssize(phase.taps) * tap_elements;
        for (int64_t panel = share.begin; panel < share.end; ++panel) {
          for (const int64_t tap : phase.taps)
            to = std::copy_n(all + (panel * layout.taps + tap) * tap_elements, tap_elements, to);
        }
        first += panels * std::ssize(phase.taps) * tap_elements;
      }
    });
  };
  return {"pack", run, layout.packed_elements() * sizeof(float)};
}

// `kernel`, writing `offset` elements further on.
Kernel WritingFrom(int64_t offset, Kernel kernel) {
  kernel.run = [offset, run = std::move(kernel.run)](const Buffers& io) {
    run({io.inputs, std::array<void*, 1>{io.out<float>(0) + offset}, io.scratch});
  };
  return kernel;
}

Kernel PrepareAllPhases(const Convolution& conv, const CpuDevice& cpu) {
  OutputStrides dx = OutputStrides::Of(conv.window, conv.window.channels, &Extent::in);
  const std::vector<Phase> phases = PhasesOf(conv, dx);
  int64_t all_phases = 1;
  const std::array<Extent, 3> extents = conv.window.ThreeExtents();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t stride = std::min(extents[axis].stride, extents[axis].in);
    all_phases *= stride;
    dx.pixels[axis + 1] *= stride;
  }

  Chain chain;
  if (std::ssize(phases) < all_phases)
    chain.Add(PrepareZeros(conv.input().elements() * sizeof(float), cpu), {}, {Out(0)});
  const FilterLayout layout =
      IsDepthwise(conv) ? PackedLayoutOf(conv).Flipped() : conv.Filters().Reversed();
  std::string taps = "taps";  // A tiny image lacks some of the phases.
  for (const Phase& phase : phases) taps += fmt::format(" {}", phase.taps[0]);
  Slot filters = chain.Packed(0, layout.packed_elements() * sizeof(float),
                              PreparePhaseFilters(layout, phases), taps);
  for (const Phase& phase : phases) {
    chain.Add(WritingFrom(phase.first_pixel, PrepareDirect(phase.conv, dx, Clamp(), cpu)),
              {In(1), filters}, {Out(0)});
    filters.position += PackedLayoutOf(phase.conv).packed_elements() * sizeof(float);
  }
  return chain.Finish(IsDepthwise(conv) ? "depthwise" : "direct");
}

}  // namespace

// The phases write to the same cache lines, so they all take a few images before the next ones.
Kernel PrepareDirectInputGradient(const Convolution& conv, const CpuDevice& cpu) {
  constexpr int64_t kCachedElements = 128 << 10;  // For each thread.
  const int64_t batch = conv.window.batch;
  Convolution part = conv;
  int64_t& images = part.window.batch;
  if (conv.window.Product(&Extent::stride) > 1) {
    images = std::min(
        internal::CeilDiv(kCachedElements * cpu.threads, conv.input().elements() / batch), batch);
    while (batch % images != 0) ++images;
  }
  return RepeatedOverBatch(PrepareAllPhases(part, cpu), batch / images,
                           {0, part.output().elements()}, part.input().elements());
}

}  // namespace doppio::ops
