#include "doppio/runtime/net/streams.h"

#include "doppio/runtime/net/step.h"

namespace doppio::internal {

Stream& Streams::For(Device device) {
  std::shared_ptr<Stream>& stream = streams_[device];
  if (!stream) stream = Cuda().NewStream(device.index);
  if (stream.get() != busy_) {
    Wait();
    stream->Follow(callers_);
    busy_ = stream.get();
  }
  return *stream;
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
  if (fault) step->ThrowFault(*fault);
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
