// Internal: times the steps of one run. Work on a GPU is timed there, so nothing waits for it.
#pragma once

#include <span>
#include <vector>

#include "doppio/base/stopwatch.h"
#include "doppio/runtime/net/step.h"

namespace doppio::internal {

struct StepTime {
  double kernel_ms = 0;
  double copy_ms = 0;   // Of inputs from other devices.
  int worker = 0;       // In a dag net, which worker ran it,
  double start_ms = 0;  // and how long after the start of the run.
};

// Each step must have run before.
class StepTimer {
 public:
  StepTimer(std::span<StepTime> times, Streams& streams) : time_(times.data()), streams_(streams) {}

  void Start(const Step& step) {
    if (step.device().is_cuda() || streams_.busy() != nullptr) StartWithGpuInUse(step);
  }
  void InputsReady(const Step& step) {
    if (step.copied_bytes() > 0) Lap(time_->copy_ms);
  }
  // On the CPU, one reading of the clock ends a step and starts the next, so the times add up.
  void Stop() { Lap((time_++)->kernel_ms); }

  // Once the run has ended.
  void ReadGpuClocks() const {
    for (const GpuLap& lap : gpu_laps_)
      *lap.ms = lap.stream->MillisecondsBetween(lap.end - 1, lap.end);
  }

 private:
  struct GpuLap {
    Stream* stream;
    size_t end;
    double* ms;
  };

  void StartWithGpuInUse(const Step& step) {
    stream_ = step.prepared().device.is_cuda() ? &streams_.For(step.device()) : nullptr;
    if (stream_ != nullptr) return stream_->Mark(marks_++);
    streams_.Wait();
    stopwatch_.Lap();
  }

  void Lap(double& ms) {
    if (stream_ == nullptr) {
      ms = stopwatch_.Lap();
      return;
    }
    gpu_laps_.push_back({stream_, marks_, &ms});
    stream_->Mark(marks_++);
  }

  StepTime* time_;
  Streams& streams_;
  Stream* stream_ = nullptr;  // Of the step, unless the CPU runs it.
  size_t marks_ = 0;
  std::vector<GpuLap> gpu_laps_;
  Stopwatch stopwatch_;
};

}  // namespace doppio::internal
