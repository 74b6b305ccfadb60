#include "doppio/runtime/net/streams.h"

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

void ValueCheck::Throw(const Fault& fault) const {
  op->WithErrorContext([&] { explain(fault.position, fault.values); });
  op->Fail("a value is out of range");
}

Stream& Streams::Of(Device device) {
  std::shared_ptr<Stream>& stream = streams_[device];
  if (!stream) stream = Cuda().NewStream(device.index);
  stream->Follow(callers_);
  return *stream;
}

Stream& Streams::For(Device device) {
  Stream& stream = Of(device);
  if (&stream != busy_) {
    Wait();
    busy_ = &stream;
  }
  return stream;
}

CapturedSteps Streams::Capture(Device gpu, const std::function<void()>& queue) {
  CapturedSteps captured;
  const auto finish = [&] {
    watched_.clear();
    busy_ = nullptr;
  };
  try {
    captured.graph = For(gpu).Capture(queue);
    for (const Step* step : watched_) captured.checks.push_back(step->check());
  } catch (...) {
    finish();
    throw;
  }
  finish();
  return captured;
}

void Streams::Watch(const Step& step) {
  busy_->Watch(static_cast<int>(watched_.size()));
  watched_.push_back(&step);
}

void Streams::Wait() {
  if (busy_ == nullptr) return;
  const std::optional<Fault> fault = busy_->Wait();
  const Step* step = fault ? watched_[fault->watch] : nullptr;
  watched_.clear();
  if (fault) step->check().Throw(*fault);
}

void Streams::Finish() {
  try {
    if (callers_ == nullptr || !watched_.empty()) Wait();
  } catch (...) {
    busy_ = nullptr;
    throw;
  }
  busy_ = nullptr;
}

}  // namespace doppio::internal
