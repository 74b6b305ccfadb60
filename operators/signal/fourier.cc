#include "doppio/operators/signal/fourier.h"

#include "doppio/operators/checks.h"
#include "doppio/operators/signal/fft.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::ops {
namespace {

constexpr int kWindowInput = 2;

int64_t ReadOneInteger(Specs& io, int input) {
  RequireScalar(io.input(input));
  return io.ReadIntegers(input)[0];
}

int64_t PartsOfSignal(const InputSpec& x, bool must_be_real) {
  const int64_t parts = x.shape[x.Axis(-1)];
  Require(parts == 1 || parts == 2, "the last axis of {} must have size 1 or 2", x);
  Require(parts == 1 || !must_be_real, "onesided needs a real signal, but {} is complex", x);
  return parts;
}

void RequireTransformLength(int64_t length) {
  constexpr int64_t kMaxLength = int64_t{1} << 32;
  Require(length > 0 && length <= kMaxLength, "the transform's length is {}, but must be 1 to {}",
          length, kMaxLength);
}

// An inverse transform is a forward one between two conjugations.
void TransformFrame(const FourierFrames& p, const Fft& fft, const Buffers& io, int64_t frame,
                    int64_t column, Fft::Complex* buffer) {
  const bool half_spectrum = p.y_parts == 1;
  const double sign = p.inverse ? -1 : 1;
  const int64_t first = frame / p.frames * p.samples + frame % p.frames * p.frame_step;
  const int64_t taken = std::min(p.samples, half_spectrum ? p.length / 2 + 1 : p.length);
  std::fill(buffer + taken, buffer + p.length, 0);
  for (int64_t i = 0; i < taken; ++i) {
    const float* x = io.in<float>(0) + ((first + i) * p.inner + column) * p.x_parts;
    buffer[i] = {x[0], p.x_parts == 2 ? sign * x[1] : 0};
    if (p.windowed) buffer[i] *= io.in<float>(kWindowInput)[i];
    if (half_spectrum && i > 0) buffer[p.length - i] = std::conj(buffer[i]);
  }
  fft.Transform(buffer);
  const double scale = p.inverse ? 1 / static_cast<double>(p.length) : 1;
  for (int64_t i = 0; i < p.bins; ++i) {
    float* y = io.out<float>(0) + ((frame * p.bins + i) * p.inner + column) * p.y_parts;
    y[0] = static_cast<float>(buffer[i].real() * scale);
    if (p.y_parts == 2) y[1] = static_cast<float>(buffer[i].imag() * scale * sign);
  }
}

}  // namespace

// The customary count, whichever algorithm runs.
double FourierTransform::Flops(const FourierFrames& params) {
  const auto length = static_cast<double>(params.length);
  return static_cast<double>(params.outer * params.frames * params.inner) * 5 * length *
         std::log2(length);
}

Kernel FourierTransform::Cpu(const FourierFrames& params, const CpuDevice& cpu) {
  const int64_t size = Fft::BufferSize(params.length);
  const size_t buffer_bytes = size * sizeof(Fft::Complex);
  internal::RequireWithinMemoryCap(3 * buffer_bytes);  // Those of its tables.
  const auto run = [params, size, fft = Fft(params.length)](const Buffers& io) {
    ParallelForDynamic(params.outer * params.frames * params.inner, 16 * size, [&](Share share) {
      Fft::Complex* buffer = reinterpret_cast<Fft::Complex*>(io.scratch) + share.worker * size;
      for (int64_t i = share.begin; i < share.end; ++i)
        TransformFrame(params, fft, io, i / params.inner, i % params.inner, buffer);
    });
  };
  return {size == params.length ? "radix 2" : "Bluestein", run, cpu.threads * buffer_bytes};
}

void DFT::Describe(Schema& op) {
  op.Input("X", kFloat32, "[..., 1] if real, and [..., 2] if complex.");
  op.Input("axis", kIndices, "Any but the last.");
  op.OptionalInput("length", kIndices, "X is cut to it, or padded with zeros.");
  op.Output("Y", "Complex, except with both inverse and onesided.");
  op.Arg("inverse", inverse, "Goes from a spectrum to its signal.");
  op.Arg("onesided", onesided, "The signal is real, and its spectrum has length / 2 + 1 bins.");
}

FourierFrames DFT::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const int axis = x.Axis(ReadOneInteger(io, 1));
  const int last = x.shape.rank() - 1;
  Require(axis < last, "the last axis of {} holds the parts of its numbers, and is no signal", x);
  const bool to_real = inverse && onesided;
  const int64_t samples = x.shape[axis];
  const int64_t length = io.input(2).present ? ReadOneInteger(io, 2)
                         : to_real           ? 2 * (samples - 1)
                                             : samples;
  RequireTransformLength(length);
  const FourierFrames params = {.outer = x.shape.Before(axis).elements(),
                                .samples = samples,
                                .inner = x.shape.Before(last).From(axis + 1).elements(),
                                .x_parts = PartsOfSignal(x, onesided && !inverse),
                                .length = length,
                                .bins = onesided && !inverse ? length / 2 + 1 : length,
                                .y_parts = to_real ? 1 : 2,
                                .inverse = inverse};
  io.SetOutput(0, x.dtype, x.shape.With(axis, params.bins).With(last, params.y_parts));
  return params;
}

void STFT::Describe(Schema& op) {
  op.Input("X", kFloat32,
           "[batch, samples], perhaps with a last axis: 1 if real, and 2 if complex.");
  op.Input("frame_step", kIndices, "The samples from one frame to the next.");
  op.OptionalInput("window", kFloat32, "Multiplies each frame. If empty, it counts as absent.");
  op.OptionalInput("frame_length", kIndices, "That of the window, or else of X, if absent.");
  op.Output("Y", "[batch, frames, bins, 2].");
  op.Arg("onesided", onesided, "Gives only the first frame_length / 2 + 1 bins of a real signal.");
}

FourierFrames STFT::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  const InputSpec window = io.input(kWindowInput);
  Require(x.shape.rank() == 2 || x.shape.rank() == 3, "X {} must have 2 or 3 dimensions", x);
  const bool windowed = window.present && window.shape.elements() > 0;
  const int64_t samples = x.shape[1];
  const int64_t step = ReadOneInteger(io, 1);
  const int64_t length = io.input(3).present ? ReadOneInteger(io, 3)
                         : windowed          ? window.shape.elements()
                                             : samples;
  RequireTransformLength(length);
  Require(step > 0 && length <= samples, "{} has no frames of {} samples at a step of {}", x,
          length, step);
  if (windowed) RequireSpec(window, {DType::kFloat32, {length}});
  const FourierFrames params = {.outer = x.shape[0],
                                .samples = samples,
                                .x_parts = x.shape.rank() == 2 ? 1 : PartsOfSignal(x, onesided),
                                .frames = (samples - length) / step + 1,
                                .frame_step = step,
                                .length = length,
                                .bins = onesided ? length / 2 + 1 : length,
                                .windowed = windowed};
  io.SetOutput(0, x.dtype, {params.outer, params.frames, params.bins, 2});
  return params;
}

}  // namespace doppio::ops
