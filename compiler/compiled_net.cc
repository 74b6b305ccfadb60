#include "doppio/compiler/compiled_net.h"

#include "doppio/compiler/arena.h"
#include "doppio/compiler/gpu_runner.h"

namespace doppio::internal {
namespace {

// A new block costs a page fault for each page, or on a GPU all the captured graphs. So a large
// arena gets room to grow. On the CPU, pages that are never touched take no memory. On a GPU they
// do, so there the room is limited, and is given only once the weights have had their share.
void ReserveWithHeadroom(Memory& arena, size_t bytes) try {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr size_t kMaxGpuHeadroom = size_t{256} << 20;
  if (bytes <= arena.capacity()) return;
  size_t headroom = bytes / 2;
  if (arena.device().is_cuda())
    headroom = arena.capacity() == 0 ? 0 : std::min(headroom, kMaxGpuHeadroom);
  arena.Reserve(bytes < kHugePage ? bytes : AlignUp(bytes + headroom, kHugePage));
} catch (const Error&) {
  arena.Reserve(bytes);  // The memory limit counts the headroom too.
}

}  // namespace

CompiledNet::CompiledNet(std::shared_ptr<const CompiledGraph> graph, Environment& host,
                         uint64_t number)
    : graph_(std::move(graph)),
      values_(*graph_),
      host_(host),
      arena_(graph_->device),
      environment_{graph_->registry, std::make_shared<BlobTable>(host.blobs)} {
  environment_.cancelled = [&host] { return host.cancelled && host.cancelled(); };
  environment_.next_seed = host.next_seed;
  environment_.precision = host.precision;  // For nested nets.
  for (const std::string& name : graph_->inputs) inputs_.push_back(host.blobs->Find(name));
  BlobTable& blobs = *environment_.blobs;
  for (const auto& [name, constant] : graph_->values) {
    Blob& blob = blobs.Own(name);
    if (constant) blob.Set(Borrowed(constant->spec(), constant->data(), constant->device()));
  }
  for (const std::string& name : graph_->outputs)
    outputs_.push_back({blobs.Find(name), blobs.Find(graph_->OwnerOf(name))});

  std::vector<SourceOp> sources = graph_->sources;
  for (SourceOp& source : sources) {
    if (source.seed) *source.seed ^= MixBits(number);
  }
  net_.emplace(graph_->def, sources, environment_);
  net_->Relabel(graph_->labels);
  for (size_t i = 0; i < graph_->ops.size(); ++i) {
    Step& step = net_->steps()[i];
    step.SharePacked(graph_->packed[i]);
    step.ShareNested(graph_->nested[i].get());
    if (IsView(step.op())) step.MakeView();
    if (graph_->is_shape_arithmetic[i]) step.ReuseResults();
  }
  planner_.emplace(values_, *net_);
  if (graph_->device.is_cuda()) gpu_ = std::make_unique<GpuRunner>(*this);
}

CompiledNet::~CompiledNet() = default;

const Tensor& CompiledNet::Output(size_t index) const {
  const CapturedRun* launched = gpu_ ? gpu_->launched() : nullptr;
  return launched != nullptr ? launched->outputs[index] : outputs_[index].blob->tensor();
}

void CompiledNet::Prepare() {
  if (gpu_) gpu_->ForgetLaunch();
  environment_.threads = host_.threads;
  environment_.files = host_.files;
  if (std::vector<TensorSpec> specs = SpecsOf(graph_->inputs, *host_.blobs);
      specs != input_specs_) {
    input_specs_.reset();
    Plan(specs);
    input_specs_ = std::move(specs);
  }
  for (const NetOutput& output : outputs_) {
    if (output.place != nullptr) output.owner->Set(Borrowed(output.owner_spec, output.place));
  }
}

// Checking the user's net takes longer than all the rest, so it only serves to explain a failure.
void CompiledNet::Plan(const std::vector<TensorSpec>& inputs) try {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Require(graph_->Takes(i, inputs[i]),
            "the input '{}' is {}, but the net was compiled for another type or rank",
            graph_->inputs[i], inputs[i]);
  }
  PlaceValues();
} catch (const Error&) {
  graph_->CheckShapes(*host_.blobs);
  throw;
}

// A value with no place allocates for itself. So does one that turns out to have another shape than
// was laid out for, because the values of an input decide it.
void CompiledNet::PlaceValues() {
  const std::vector<TensorSpec>& specs = planner_->Plan();
  const ArenaLayout layout = gpu_ ? LayOutArena(*graph_, values_, OnlyOnTheGpu(specs))
                                  : LayOutArena(*graph_, values_, specs);
  ReserveWithHeadroom(arena_, layout.bytes);
  const auto place_of = [&](int value) -> void* {
    return layout.offsets[value] ? arena_.data() + *layout.offsets[value] : nullptr;
  };
  for (size_t op = 0; op < values_.ops.size(); ++op) {
    for (size_t i = 0; const int value : values_.ops[op].outputs) {
      Blob& blob = *net_->steps()[op].outputs()[i++];
      if (void* place = place_of(value)) {
        blob.Set(Borrowed(specs[value], place, graph_->device));
      } else if (blob.tensor().capacity() == 0 && !blob.tensor().spec().cpu_only()) {
        blob.Clear();  // It may have had a place.
      }
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const int owner = values_.values[values_.outputs[i]].owner;
    outputs_[i].place = gpu_ ? nullptr : place_of(owner);
    outputs_[i].spec = specs[values_.outputs[i]];
    outputs_[i].owner_spec = specs[owner];
  }
}

// The values that are written elsewhere become unknown, so that they get no place.
std::vector<TensorSpec> CompiledNet::OnlyOnTheGpu(std::vector<TensorSpec> specs) {
  for (size_t op = 0; op < values_.ops.size(); ++op) {
    const Step& step = net_->steps()[op];
    for (int i = 0; const int value : values_.ops[op].outputs) {
      const bool planned = specs[value].dtype != DType::kUndefined;
      if (planned && step.prepared().OutputDevice(i) != graph_->device) specs[value] = {};
      ++i;
    }
  }
  return specs;
}

void CompiledNet::Redirect(size_t index, const MutableTensorView& view) {
  const NetOutput& output = outputs_[index];
  if (output.place != nullptr && !view.device.is_cuda() && view.spec == output.spec)
    output.owner->Set(Borrowed(output.owner_spec, view.data));
}

BenchmarkTarget CompiledNet::ToBenchmarkTarget(BenchmarkOptions options) {
  options.before_run = [this, given = options.before_run](BenchmarkOptions::Phase phase,
                                                          int64_t run) {
    if (given) given(phase, run);
    Prepare();
  };
  BenchmarkTarget target = {*net_, std::move(options), graph_->outputs};
  if (gpu_) target.prepare_run = [this] { return gpu_->PrepareTimedRun(); };
  return target;
}

}  // namespace doppio::internal
