#include "doppio/runtime/graph/optimized_net.h"

#include "doppio/runtime/graph/arena.h"

namespace doppio::internal {
namespace {

bool SameTypeAndRank(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && a.shape.rank() == b.shape.rank();
}

void MoveTo(void* place, Blob& blob) {
  if (blob.tensor().data() == place) return;
  blob.Replace([&](Tensor& tensor) { tensor = Borrowed(tensor.spec(), place); });
}

}  // namespace

OptimizedNet::OptimizedNet(std::shared_ptr<const Form> form, Environment& host, uint64_t number)
    : form_(std::move(form)),
      host_(host),
      environment_{form_->registry, std::make_shared<BlobTable>(host.blobs)} {
  environment_.cancelled = [&host] { return host.cancelled && host.cancelled(); };
  environment_.next_seed = host.next_seed;
  for (const auto& [name, constant] : form_->values) {
    Blob& blob = environment_.blobs->Own(name);
    if (const Tensor* value = constant.get())
      blob.Replace([&](Tensor& tensor) {
        tensor = Borrowed(value->spec(), value->data(), value->device());
      });
  }
  for (const std::string& name : form_->outputs)
    outputs_.push_back({environment_.blobs->Find(name)});

  std::vector<Origin> origins = form_->origins;
  for (Origin& origin : origins) {
    if (origin.seed) *origin.seed ^= MixBits(number);
  }
  net_.emplace(form_->def, origins, environment_);
  net_->Relabel(form_->labels);
  for (Step& step : net_->steps()) step.SharePacked(form_->packed);
}

OptimizedNet::OptimizedNet(const NetDef& net, Names inputs, const Names& outputs, Environment& host,
                           Weights& weights, const Optimizer& optimizer)
    : OptimizedNet(
          std::make_shared<const Form>(net, std::move(inputs), outputs, host, weights, optimizer),
          host) {
  Require(Adapt(), "the optimised net does not take the inputs that it was made for");
}

bool OptimizedNet::Adapt() {
  environment_.threads = host_.threads;
  environment_.files = host_.files;
  std::vector<TensorSpec> now = SpecsOf(form_->inputs, *host_.blobs);
  if (now == adapted_specs_) {
    for (const Result& output : outputs_) {
      if (output.place != nullptr) MoveTo(output.place, *output.blob);
    }
    return true;
  }
  if (now != form_->input_specs)
    InferShapes(form_->original, form_->weights.retired(), *host_.blobs, host_.registry);
  if (!std::equal(now.begin(), now.end(), form_->input_specs.begin(), SameTypeAndRank))
    return false;

  std::vector<const ParsedOp*> ops;
  for (const Step& step : net_->steps()) ops.push_back(&step.op());
  SpecsByName specs;
  try {
    specs = InferShapes(form_->def, ops, *environment_.blobs);
  } catch (const OperatorError&) {
    return false;
  }
  adapted_specs_.reset();
  if (form_->on_cpu) PlaceValues(ops, specs);
  adapted_specs_ = std::move(now);
  return true;
}

// A value with no place allocates for itself.
void OptimizedNet::PlaceValues(std::span<const ParsedOp* const> ops, const SpecsByName& specs) {
  const ArenaPlan plan = PlanArena(ops, specs, form_->outputs);
  arena_.Reserve(plan.bytes);
  const auto place_of = [&](const std::string& name) -> void* {
    const auto offset = plan.offsets.find(name);
    return offset != plan.offsets.end() ? arena_.data() + offset->second : nullptr;
  };
  for (const Step& step : net_->steps()) {
    for (size_t i = 0; i < step.outputs().size(); ++i) {
      const std::string& name = step.op().outputs()[i];
      void* place = place_of(name);
      step.outputs()[i]->Replace([&](Tensor& tensor) {
        tensor = place != nullptr ? Borrowed(specs.at(name), place) : Tensor();
      });
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].place = place_of(form_->outputs[i]);
}

void OptimizedNet::Redirect(size_t output, const MutableTensorView& view) {
  const auto [blob, place] = outputs_[output];
  if (place != nullptr && !view.device.is_cuda() && view.spec == blob->tensor().spec())
    MoveTo(view.data, *blob);
}

Target OptimizedNet::ToTarget(BenchmarkOptions options) {
  options.before_run = [this, given = options.before_run](BenchmarkOptions::Phase phase,
                                                          int64_t run) {
    if (given) given(phase, run);
    Require(Adapt(), "the inputs differ too much for one optimised net");
  };
  return {*net_, std::move(options)};
}

}  // namespace doppio::internal
