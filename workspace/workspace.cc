#include "doppio/workspace/workspace.h"

#include "doppio/base/text.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/missing_operators.h"
#include "doppio/runtime/net/net.h"
#include "doppio/runtime/net/shape_inference.h"
#include "doppio/runtime/plan/plan.h"
#include "doppio/runtime/profile/benchmark.h"
#include "doppio/runtime/profile/describe.h"
#include "doppio/runtime/profile/verify.h"
#include "doppio/workspace/registry.h"

namespace doppio {

using internal::Blob;
using internal::BlobTable;
using internal::LibraryCall;
using internal::Net;

struct Workspace::State {
  internal::Environment environment = {internal::GlobalRegistry(), std::make_shared<BlobTable>()};
  struct CreatedNet {
    // Shared with each run, since another thread may replace them while that waits on a queue.
    std::shared_ptr<Net> net;
    std::shared_ptr<Observer> observer;
  };
  std::map<std::string, CreatedNet, std::less<>> nets;

  BlobTable& blobs() const { return *environment.blobs; }

  CreatedNet& FindNet(std::string_view name) {
    if (const auto found = nets.find(name); found != nets.end()) return found->second;
    std::vector<std::string_view> known;
    for (const auto& [other, net] : nets) known.push_back(other);
    Fail("no net '{}' has been created{}", name, internal::Suggestion(name, known));
  }

  const Blob& BlobToRead(std::string_view name) const {
    const Blob& blob = blobs().Get(name);
    Require(blob.tensor().dtype() != DType::kUndefined, "blob '{}' has no value yet", name);
    return blob;
  }

  Blob& BlobToFeed(std::string_view name, const Tensor& value) const {
    Require(value.dtype() != DType::kUndefined, "the tensor fed to '{}' holds nothing", name);
    return blobs().FindOrAdd(name);
  }
};

internal::Environment& internal::EnvironmentOf(Workspace& workspace) {
  return workspace.state_->environment;
}

Workspace::Workspace() : state_(std::make_unique<State>()) {}
Workspace::Workspace(Workspace&&) noexcept = default;

Workspace& Workspace::operator=(Workspace&& other) noexcept {
  const LibraryCall call;
  state_ = std::move(other.state_);
  return *this;
}

Workspace::~Workspace() {
  const LibraryCall call;
  state_.reset();
}

Workspace Workspace::CreateChild() {
  Workspace child;
  child.state_->environment.blobs = std::make_shared<BlobTable>(state_->environment.blobs);
  child.state_->environment.files = state_->environment.files;
  child.SetThreads(state_->environment.threads);
  if (const std::optional<uint64_t> seed = state_->environment.TakeSeed()) child.SetSeed(*seed);
  return child;
}

void Workspace::FeedBlob(std::string_view name, const Tensor& value) {
  const LibraryCall call;
  state_->BlobToFeed(name, value).Replace([&](Tensor& tensor) { tensor = value; });
}

void Workspace::FeedBlob(std::string_view name, Tensor&& value) {
  const LibraryCall call;
  state_->BlobToFeed(name, value).Set(std::move(value));
}

void Workspace::FeedBlob(std::string_view name, const Tensor& value, Device device) {
  const LibraryCall call;
  internal::RequireAvailable(device);
  state_->BlobToFeed(name, value).Replace([&](Tensor& tensor) {
    const bool on_cpu = value.spec().cpu_only() || IsQuantized(value.dtype());
    internal::AssignOn(on_cpu ? Device() : device, value, tensor);
  });
}

void Workspace::BindBlob(std::string_view name, const MutableTensorView& memory) {
  const LibraryCall call;
  Tensor borrowed = internal::Borrowed(memory, name);
  state_->blobs().FindOrAdd(name).Bind(std::move(borrowed));
}

void Workspace::CreateBlob(std::string_view name) {
  const LibraryCall call;
  state_->blobs().FindOrAdd(name);
}

void Workspace::ClearBlob(std::string_view name) {
  const LibraryCall call;
  Blob& blob = state_->blobs().Get(name);
  blob.Clear();
  state_->environment.device_copies.Free(blob);
}

Tensor Workspace::FetchBlob(std::string_view name, Device device) const {
  return state_->BlobToRead(name).tensor().To(device);
}

const Tensor& Workspace::PeekBlob(std::string_view name, Device device) const {
  const LibraryCall call;
  return state_->environment.device_copies.Read(state_->BlobToRead(name), device);
}

Device Workspace::DeviceOf(std::string_view name) const {
  return state_->BlobToRead(name).tensor().device();
}

bool Workspace::HasBlob(std::string_view name) const {
  return state_->blobs().Find(name) != nullptr;
}

std::vector<std::string> Workspace::Blobs() const { return state_->blobs().Names(); }

void Workspace::CreateNet(const NetDef& net, bool overwrite) {
  const LibraryCall call;
  Require(net.has_name(), "a net needs a name to be created; RunNetOnce takes one without");
  Require(overwrite || !state_->nets.contains(net.name()),
          "a net '{}' already exists; set `overwrite` to replace it", net.name());
  state_->nets.insert_or_assign(net.name(),
                                State::CreatedNet{std::make_shared<Net>(net, state_->environment)});
}

void Workspace::RunNet(std::string_view name) {
  const LibraryCall call;
  const auto [net, observer] = state_->FindNet(name);
  observer ? internal::RunObserved(*net, *observer) : net->Run();
}

void Workspace::RunNetOnce(const NetDef& net) {
  const LibraryCall call;
  Net(net, state_->environment).Run();
}

void Workspace::RunOperatorOnce(const OperatorDef& op) {
  internal::RequireShallow(op);
  NetDef net;
  *net.add_op() = op;
  RunNetOnce(net);
}

void Workspace::RunPlan(const PlanDef& plan) { internal::RunPlan(plan, state_->environment); }

Profile Workspace::BenchmarkNet(std::string_view name, const BenchmarkOptions& options) {
  const LibraryCall call;
  const std::shared_ptr<Net> net = state_->FindNet(name).net;
  return internal::WithRoofline(internal::Benchmark({*net, options}), options);
}

Profile Workspace::BenchmarkAgainst(std::string_view name, Workspace& other,
                                    std::string_view other_name, const BenchmarkOptions& options) {
  const LibraryCall call;
  const std::shared_ptr<Net> net = state_->FindNet(name).net;
  const std::shared_ptr<Net> other_net = other.state_->FindNet(other_name).net;
  internal::ProfilePair profiles =
      internal::BenchmarkAgainst({*net, options}, {*other_net, options});
  return internal::WithRoofline(std::move(profiles.target), options);
}

Accuracy Workspace::VerifyNet(const NetDef& def) {
  const LibraryCall call;
  const std::vector<std::string> outputs = internal::OutputsOf(def);
  const internal::Verifier verifier(def, outputs, state_->environment);
  Net net(def, state_->environment);
  return verifier.Check(
      net, [&](size_t i) -> const Tensor& { return state_->BlobToRead(outputs[i]).tensor(); });
}

void Workspace::Observe(std::string_view name, std::shared_ptr<Observer> observer) {
  const LibraryCall call;
  state_->FindNet(name).observer = std::move(observer);
}

std::map<std::string, TensorSpec> Workspace::InferShapes(
    const NetDef& net, const std::map<std::string, TensorSpec>& given) const {
  const LibraryCall call;
  internal::RefuseMissingOperators({&net}, state_->environment.registry);
  std::map<std::string, TensorSpec> known;
  for (const auto& [name, spec] :
       internal::InferShapes(net, given, state_->blobs(), state_->environment.registry)) {
    if (spec.dtype != DType::kUndefined) known[name] = spec;
  }
  return known;
}

void Workspace::SetThreads(int threads) {
  using internal::kMaxThreads;
  Require(threads >= 0 && threads <= kMaxThreads, "the thread count is {}, but must be 0 to {}",
          threads, kMaxThreads);
  state_->environment.threads = threads;
}

void Workspace::SetRootFolder(const std::string& folder) {
  state_->environment.files.root = folder.empty() ? "." : folder;
}

void Workspace::AllowAbsolutePaths(bool allow) { state_->environment.files.anywhere = allow; }

// Mixed, so that the streams of neighbouring seeds do not overlap each other or a net's own.
void Workspace::SetSeed(uint64_t seed) { state_->environment.next_seed = internal::MixBits(~seed); }

void Workspace::SetCancelCallback(std::function<bool()> cancelled) {
  const LibraryCall call;
  state_->environment.cancelled = nullptr;
  if (!cancelled) return;
  state_->environment.cancelled = [cancelled = std::move(cancelled)] {
    const internal::SafeRegion application;
    return cancelled();
  };
}

}  // namespace doppio
