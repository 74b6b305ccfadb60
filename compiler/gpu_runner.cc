#include "doppio/compiler/gpu_runner.h"

#include "doppio/base/log.h"
#include "doppio/runtime/profile/describe.h"

namespace doppio::internal {
namespace {

// Calls `queue`, and then waits, whatever it throws: the work may use the caller's memory.
void QueueAndWait(Stream& stream, const CapturedRun* run, const std::function<void()>& queue) {
  const EnteredStream entered(stream);
  try {
    queue();
  } catch (...) {
    stream.Wait();
    throw;
  }
  const std::optional<Fault> fault = stream.Wait();
  if (fault && run != nullptr) run->steps.checks[fault->watch].Throw(*fault);
}

}  // namespace

GpuRunner::GpuRunner(CompiledNet& net)
    : net_(net), gpu_(net.graph().device), inputs_(gpu_), outputs_(gpu_), input_buffer_(gpu_) {}

void GpuRunner::Call(const Destination& destination, void* callers, Observer* observer) {
  Net& steps = net_.net();
  const bool observed = observer != nullptr && WantsNextRun(steps, *observer);
  if (const Shapes* shapes = FindShapes(); shapes && shapes->captured && use_graphs_ && !observed) {
    steps.environment().ThrowIfCancelled();
    return Complete(StreamAfter(callers), &*shapes->captured, destination);
  }
  // Steps read their inputs on several streams, and allocate what outlasts the caller's.
  if (callers != nullptr) StreamAfter(callers).Wait();
  net_.Prepare();
  observed ? RunForObserver(steps, *observer) : steps.Run();
  Complete(StreamAfter(callers), nullptr, destination);
  if (Shapes& shapes = CountRun(); shapes.runs >= shapes.next_capture) Capture(shapes);
}

std::function<void()> GpuRunner::PrepareTimedRun() {
  Net& steps = net_.net();
  Shapes* shapes = FindShapes();
  if (shapes == nullptr ||
      (use_graphs_ && !shapes->captured && shapes->runs >= shapes->next_capture)) {
    net_.Prepare();
    steps.Run();
    shapes = &CountRun();
    Capture(*shapes);
    // It uploads again what the graph has taken, which would count towards an operator's time.
    if (shapes->captured) steps.Run();
  }
  if (!shapes->captured || !use_graphs_) return [&steps] { steps.Run(); };

  steps.environment().ThrowIfCancelled();
  launched_ = &*shapes->captured;
  Stream& stream = StreamAfter(nullptr);
  QueueAndWait(stream, nullptr, [&] { QueueInputs(stream, *launched_); });
  return [&stream, run = launched_] {
    QueueAndWait(stream, run, [&] { stream.Launch(*run->steps.graph); });
  };
}

// Launches `run`, unless that is null because the steps have run, and delivers the outputs.
void GpuRunner::Complete(Stream& stream, const CapturedRun* run, const Destination& destination) {
  std::vector<std::pair<const Tensor*, MutableTensorView>> afterwards;
  QueueAndWait(stream, run, [&] {
    if (run != nullptr) {
      QueueInputs(stream, *run);
      stream.Launch(*run->steps.graph);
    }
    std::vector<Staging::Transfer> transfers;
    for (size_t i = 0; i < net_.graph().outputs.size(); ++i) {
      const Tensor& result = run != nullptr ? run->outputs[i] : net_.Output(i);
      const MutableTensorView target = destination(i, result.spec());
      if (outputs_.Takes(result.device(), target.device)) {
        transfers.push_back({TensorView(result), target});
      } else {
        afterwards.emplace_back(&result, target);
      }
    }
    outputs_.Queue(stream, std::move(transfers));
  });
  outputs_.Finish();
  for (const auto& [result, target] : afterwards) CopyInto(*result, target);
}

void GpuRunner::QueueInputs(Stream& stream, const CapturedRun& run) {
  std::vector<Staging::Transfer> transfers;
  for (size_t i = 0; i < run.inputs.size(); ++i) {
    const Tensor& input = net_.inputs()[i]->tensor();
    if (inputs_.Takes(input.device(), gpu_)) {
      transfers.push_back({TensorView(input), run.inputs[i]});
    } else {
      CopyInto(input, run.inputs[i]);
    }
  }
  inputs_.Queue(stream, std::move(transfers));
}

// It is the net's own again once the net uses it.
Stream& GpuRunner::StreamAfter(void* callers) {
  Stream& stream = net_.net().streams().Of(gpu_);
  stream.Follow(callers);
  return stream;
}

// Null if no recent run had the inputs' shapes.
GpuRunner::Shapes* GpuRunner::FindShapes() {
  ForgetLaunch();
  DropGraphsIfMemoryMoved();
  const auto spec_of = [](const Blob* blob) -> const TensorSpec& { return blob->tensor().spec(); };
  const auto found = std::ranges::find_if(shapes_, [&](const Shapes& shapes) {
    return std::ranges::equal(shapes.inputs, net_.inputs(), {}, {}, spec_of);
  });
  if (found == shapes_.end()) return nullptr;
  shapes_.splice(shapes_.begin(), shapes_, found);
  return &*found;
}

GpuRunner::Shapes& GpuRunner::CountRun() {
  constexpr size_t kMaxShapes = 32;
  if (FindShapes() == nullptr) {
    if (shapes_.size() == kMaxShapes) shapes_.pop_back();
    shapes_.emplace_front();
    for (const Blob* input : net_.inputs())
      shapes_.front().inputs.push_back(input->tensor().spec());
  }
  ++shapes_.front().runs;
  return shapes_.front();
}

// A capture can fail by chance, as when another thread waits for the whole GPU. So it is tried
// again, ever more rarely.
void GpuRunner::Capture(Shapes& shapes) try {
  if (shapes.captured || !use_graphs_) return;
  shapes.next_capture = 2 * shapes.runs;
  if (!CanCapture(net_)) return;
  CapturedRun run = CaptureRun(net_, input_buffer_);
  DropGraphsIfMemoryMoved();
  shapes.captured = std::move(run);
  shapes.next_capture = 0;  // If it is dropped, the next run makes another.
} catch (const Error& error) {
  if (std::exchange(has_warned_, true)) return;
  Warn(fmt::format("the net '{}' runs step by step for now, since capturing it failed: {}",
                   net_.net().name(), error.what()));
}

// These three only move when they grow.
void GpuRunner::DropGraphsIfMemoryMoved() {
  const std::map<Device, Memory>& scratch = net_.net().environment().scratch;
  const size_t bytes = net_.arena().capacity() + input_buffer_.capacity() +
                       (scratch.contains(gpu_) ? scratch.at(gpu_).capacity() : 0);
  if (std::exchange(reserved_bytes_, bytes) == bytes) return;
  for (Shapes& shapes : shapes_) shapes.captured.reset();
}

}  // namespace doppio::internal
