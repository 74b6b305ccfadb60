// Fourier transforms. The last axis of a signal has size 1 if it is real, and 2 if it is complex.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// From X [outer, samples, inner, x_parts] to Y [outer, frames, bins, inner, y_parts].
struct FourierFrames {
  int64_t outer;
  int64_t samples;
  int64_t inner = 1;
  int64_t x_parts;
  int64_t frames = 1;
  int64_t frame_step = 0;
  int64_t length;  // Of one transform. Samples after the last are 0.
  int64_t bins;
  // A real result comes from the first half of a spectrum.
  int64_t y_parts = 2;
  bool inverse = false;
  bool windowed = false;
};

struct FourierTransform {
  static double Flops(const FourierFrames& params);
  static Kernel Cpu(const FourierFrames& params, const CpuDevice& cpu);
};

struct DFT : FourierTransform {
  static constexpr std::string_view kName = "DFT";
  static constexpr std::string_view kDoc = "The discrete Fourier transform along one axis.";
  bool inverse = false;
  bool onesided = false;

  void Describe(Schema& op);
  FourierFrames Infer(Specs& io) const;
};

struct STFT : FourierTransform {
  static constexpr std::string_view kName = "STFT";
  static constexpr std::string_view kDoc = "The Fourier transform of each frame of a signal.";
  bool onesided = true;

  void Describe(Schema& op);
  FourierFrames Infer(Specs& io) const;
};

}  // namespace doppio::ops
