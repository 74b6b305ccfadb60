#include "doppio/workspace/runners.h"

#include "doppio/workspace/optimizer.h"

namespace doppio::internal {

// The inputs are in a table of its own, in front of the weights.
struct Runners::Runner {
  Environment host;
  std::optional<OptimizedNet> net;

  void Feed(const Inputs& inputs, const RunSettings& settings) {
    host.threads = settings.threads;
    host.cancelled = settings.cancelled;
    for (const auto& input : inputs) {
      host.blobs->Own(input.first).Replace([&](Tensor& tensor) {
        tensor = Borrowed(input.second, input.first);
      });
    }
  }
};

// One form of the net, and those of its runners that no call has now.
struct Runners::Stable {
  std::shared_ptr<const Form> form;
  std::atomic<uint64_t> last_call = 0;
  std::atomic<uint64_t> runners = 1;
  std::mutex mutex;
  std::vector<std::unique_ptr<Runner>> idle;

  std::unique_ptr<Runner> TakeIdle() {
    const std::scoped_lock lock(mutex);
    if (idle.empty()) return nullptr;
    std::unique_ptr<Runner> runner = std::move(idle.back());
    idle.pop_back();
    return runner;
  }
};

Runners::Lease::Lease(std::shared_ptr<Stable> home, std::unique_ptr<Runner> runner)
    : home_(std::move(home)), runner_(std::move(runner)) {}

Runners::Lease::Lease(Lease&&) noexcept = default;

Runners::Lease::~Lease() {
  if (!runner_) return;
  const std::scoped_lock lock(home_->mutex);
  try {
    home_->idle.push_back(std::move(runner_));
  } catch (const std::bad_alloc&) {
    // A later call makes another.
  }
}

OptimizedNet& Runners::Lease::operator*() const { return *runner_->net; }

Runners::Runners(const NetDef& net, const Names& outputs, Environment& weights)
    : net_(net), outputs_(outputs), host_(weights), weights_(*weights.blobs) {}

Runners::Lease Runners::For(const Inputs& inputs, const RunSettings& settings) {
  if (const std::shared_lock lock(mutex_); !optimizing_) {
    if (std::optional<Lease> lease = Find(inputs, settings)) return std::move(*lease);
  }
  optimizer_.lock([&] {
    if (settings.cancelled && settings.cancelled()) throw Cancelled("the run was cancelled");
  });
  const std::scoped_lock turn(std::adopt_lock, optimizer_);
  {
    const std::scoped_lock lock(mutex_);
    optimizing_ = false;  // An error or a fork may have cut the last optimisation short.
    if (std::optional<Lease> made_meanwhile = Find(inputs, settings))
      return std::move(*made_meanwhile);
    optimizing_ = true;
  }
  Lease lease = Optimize(inputs, settings);
  const std::scoped_lock lock(mutex_);
  optimizing_ = false;
  return lease;
}

std::unique_ptr<Runners::Runner> Runners::NewRunner() const {
  return std::unique_ptr<Runner>(new Runner{{.registry = host_.registry,
                                             .blobs = std::make_shared<BlobTable>(host_.blobs),
                                             .files = host_.files}});
}

std::optional<Runners::Lease> Runners::Find(const Inputs& inputs, const RunSettings& settings) {
  for (const std::shared_ptr<Stable>& stable : stables_) {
    const Names& names = stable->form->inputs;
    if (!std::equal(names.begin(), names.end(), inputs.begin(), inputs.end(),
                    [](const std::string& name, const auto& input) { return name == input.first; }))
      continue;
    std::unique_ptr<Runner> runner = stable->TakeIdle();
    if (!runner) runner = NewRunner();
    runner->Feed(inputs, settings);
    if (!runner->net) runner->net.emplace(stable->form, runner->host, stable->runners++);
    Lease lease(stable, std::move(runner));
    if (!lease->Adapt()) continue;
    stable->last_call = ++calls_;
    return lease;
  }
  return std::nullopt;
}

Runners::Lease Runners::Optimize(const Inputs& inputs, const RunSettings& settings) {
  constexpr size_t kMaxForms = 4;  // Each has its own packed weights.
  weights_.Restore();
  if (stables_.size() == kMaxForms) {
    stables_.erase(
        std::min_element(stables_.begin(), stables_.end(),
                         [](const auto& a, const auto& b) { return a->last_call < b->last_call; }));
  }
  std::unique_ptr<Runner> runner = NewRunner();
  runner->Feed(inputs, settings);
  Names fed;
  fed.reserve(inputs.size());
  for (const auto& [name, view] : inputs) fed.push_back(name);
  runner->net.emplace(net_, std::move(fed), outputs_, runner->host, weights_, StandardOptimizer());

  const auto stable = std::make_shared<Stable>();
  stable->form = runner->net->form();
  stable->last_call = ++calls_;
  stables_.push_front(stable);
  return {stable, std::move(runner)};
}

}  // namespace doppio::internal
