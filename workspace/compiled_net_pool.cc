#include "doppio/workspace/compiled_net_pool.h"

#include "doppio/compiler/inline_branches.h"
#include "doppio/compiler/passes/precision.h"

namespace doppio::internal {
namespace {

void FeedCall(const CompiledNetPool::Inputs& inputs, const RunSettings& settings,
              Environment& host) {
  host.threads = settings.threads;
  host.cancelled = settings.cancelled;
  for (const auto& [name, view] : inputs) host.blobs->Own(name).Set(Borrowed(view, name));
}

// It may be the flag of an If, which the host can then not read.
bool IsBoolOnGpu(const TensorView& view) {
  return view.spec.dtype == DType::kBool && view.device.is_cuda();
}

}  // namespace

// The net as compiled for inputs of certain names, types and ranks, and for one value of its flag.
struct CompiledNetPool::Variant {
  bool Takes(const Inputs& inputs) const {
    if (inputs.size() != graph->inputs.size()) return false;
    for (size_t i = 0; const auto& [name, view] : inputs) {
      if (name != graph->inputs[i] || !graph->Takes(i, view.spec)) return false;
      if (IsBoolOnGpu(view) != is_bool_on_gpu[i++]) return false;
    }
    return !flag || FlagValue(inputs.at(flag->name)) == flag->value;
  }

  std::unique_ptr<Instance> TakeIdle() {
    const std::scoped_lock lock(mutex);
    if (idle.empty()) return nullptr;
    std::unique_ptr<Instance> instance = std::move(idle.back());
    idle.pop_back();
    return instance;
  }

  std::vector<bool> is_bool_on_gpu;  // For each input.
  std::optional<BranchFlag> flag;
  std::optional<NetDef> inlined;
  std::shared_ptr<const CompiledGraph> graph;
  std::atomic<uint64_t> instances = 0;
  std::mutex mutex;
  std::vector<std::unique_ptr<Instance>> idle;
};

void CompiledNetPool::ReturnToPool::operator()(Instance* instance) const try {
  std::unique_ptr<Instance> owned(instance);
  const std::scoped_lock lock(variant->mutex);
  variant->idle.push_back(std::move(owned));
} catch (const std::bad_alloc&) {
  // A later call makes another.
}

CompiledNetPool::Lease CompiledNetPool::Acquire(const Inputs& inputs, const RunSettings& settings) {
  std::shared_ptr<Variant> variant = Find(inputs);
  if (!variant) variant = Compile(inputs, settings);
  std::unique_ptr<Instance> instance = variant->TakeIdle();
  if (!instance) instance.reset(new Instance{NewHost()});
  FeedCall(inputs, settings, instance->host);
  if (!instance->net) instance->net.emplace(variant->graph, instance->host, variant->instances++);
  return Lease(instance.release(), {std::move(variant)});
}

void CompiledNetPool::Renew(Lease& lease, const Inputs& inputs, const RunSettings& settings) {
  if (lease && lease.get_deleter().variant->Takes(inputs)) {
    FeedCall(inputs, settings, lease->host);
  } else {
    lease.reset();
    lease = Acquire(inputs, settings);
  }
  lease->net->Prepare();
}

void CompiledNetPool::WithOriginalWeights(const RunSettings& settings,
                                          const std::function<void()>& action) {
  const std::unique_lock compiling = LockCompiling(settings);
  weights_.Restore();
  action();
  weights_.ReleaseRestored();
}

std::unique_lock<RobustMutex> CompiledNetPool::LockCompiling(const RunSettings& settings) {
  compile_mutex_.lock([&] {
    if (settings.cancelled && settings.cancelled()) throw Cancelled("the run was cancelled");
  });
  return {compile_mutex_, std::adopt_lock};
}

Environment CompiledNetPool::NewHost() const {
  return {.registry = host_.registry,
          .blobs = std::make_shared<BlobTable>(host_.blobs),
          .warned = host_.warned,
          .files = host_.files,
          .precision = host_.precision};
}

std::shared_ptr<CompiledNetPool::Variant> CompiledNetPool::Find(const Inputs& inputs) {
  const std::scoped_lock lock(variants_mutex_);
  const auto found =
      std::ranges::find_if(variants_, [&](const auto& variant) { return variant->Takes(inputs); });
  if (found == variants_.end()) return nullptr;
  variants_.splice(variants_.begin(), variants_, found);
  return *found;
}

std::shared_ptr<CompiledNetPool::Variant> CompiledNetPool::Compile(const Inputs& inputs,
                                                                   const RunSettings& settings) {
  const std::unique_lock compiling = LockCompiling(settings);
  if (std::shared_ptr<Variant> compiled_meanwhile = Find(inputs)) return compiled_meanwhile;

  if (settings.await_inputs) settings.await_inputs();
  weights_.Restore();
  Environment host = NewHost();
  FeedCall(inputs, settings, host);
  Names names;
  names.reserve(inputs.size());
  for (const auto& [name, view] : inputs) names.push_back(name);
  auto variant = std::make_shared<Variant>();
  for (const auto& [name, view] : inputs) variant->is_bool_on_gpu.push_back(IsBoolOnGpu(view));
  variant->flag = FindBranchFlag(net_, names, *host.blobs);
  variant->inlined = InlineBranches(net_, names, variant->flag, host);
  if (variant->inlined) weights_.Keep(WeightsNeededInBothPrecisions(net_, host.precision));
  variant->graph = std::make_shared<CompiledGraph>(variant->inlined ? *variant->inlined : net_,
                                                   std::move(names), outputs_, host, weights_);

  constexpr size_t kMaxVariants = 4;
  std::shared_ptr<Variant> evicted;  // It is freed after the lock is released.
  const std::scoped_lock lock(variants_mutex_);
  if (variants_.size() == kMaxVariants) {
    evicted = std::move(variants_.back());
    variants_.pop_back();
  }
  return variants_.emplace_front(std::move(variant));
}

}  // namespace doppio::internal
