#include "doppio/benchmarks/benchmark_net/dimensions.h"

#include <cmath>
#include <set>

#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/formula.h"
#include "doppio/runtime/op/parsed_op.h"

namespace doppio::benchmark_net {
namespace {

bool HoldsThePast(const ValueInfo& input) {
  return input.shape && input.shape->size() > 2 && Mentions(input.name, {"past", "cache"});
}

bool IsOfEncoder(const ValueInfo& input, size_t axis) {
  return Mentions(input.name + (*input.shape)[axis].name, {"encoder"});
}

// Sizes that models often insist on, and those of the weights that `op` reads. Nearest first.
std::vector<int64_t> SizesToTry(int64_t guess, const OperatorDef& op, const Workspace& weights) {
  std::set<int64_t> sizes = {1, 3, 16, 32, 64, 128, 224, 256, 299, 384, 512, 1024, 3000, 16000};
  for (const std::string& name : op.input()) {
    if (!weights.HasBlob(name)) continue;
    const Shape& shape = weights.PeekBlob(name).shape();
    sizes.insert(shape.begin(), shape.end());
  }
  sizes.erase(0);
  std::vector<int64_t> sorted(sizes.begin(), sizes.end());
  std::ranges::stable_sort(sorted, {}, [&](int64_t size) {
    return std::abs(std::log(static_cast<double>(size) / static_cast<double>(guess)));
  });
  return sorted;
}

}  // namespace

bool Mentions(std::string name, std::initializer_list<std::string_view> words) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return name.find(word) != name.npos; });
}

FreeDimensions::FreeDimensions(std::vector<ValueInfo> inputs) : inputs_(std::move(inputs)) {
  const bool has_past = std::ranges::any_of(inputs_, HoldsThePast);
  // These come last, so that the names in them get their roles from other inputs.
  std::vector<std::pair<const ValueInfo*, size_t>> formulas;
  for (ValueInfo& input : inputs_) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      auto& [size, name] = (*input.shape)[axis];
      if (size) continue;
      if (name.empty() || name == "?") name = fmt::format("{}:{}", input.name, axis);
      const Role role = RoleOf(input, axis, has_past);
      if (IsFormula(name) || (role == Role::kNewTokens && Mentions(input.name, {"mask"}))) {
        formulas.emplace_back(&input, axis);
      } else {
        Add(name, role);
      }
    }
  }
  for (const auto& [input, axis] : formulas)
    AddFormula(*input, axis, RoleOf(*input, axis, has_past));
}

FreeDimensions::Role FreeDimensions::RoleOf(const ValueInfo& input, size_t axis, bool has_past) {
  const std::vector<ValueInfo::Dimension>& shape = *input.shape;
  const std::string name = shape[axis].name.starts_with(input.name + ":") ? "" : shape[axis].name;
  const bool is_length = Mentions(name, {"seq", "len", "time", "frame", "token"});
  if (Mentions(name, {"batch"}) || (axis == 0 && !is_length)) return Role::kBatch;
  if (IsOfEncoder(input, axis)) return Role::kLength;
  if (HoldsThePast(input)) return Role::kPastTokens;
  if (has_past) return Role::kNewTokens;
  if (shape.size() != 4 || is_length || Mentions(input.name, {"mask"})) return Role::kLength;
  const bool channels_last = shape[3].size.value_or(INT64_MAX) <= 4;
  return axis == 1 && !channels_last ? Role::kChannels : Role::kSide;
}

// A decoder takes one step, after which it has seen as many tokens as an encoder is given.
void FreeDimensions::Add(const std::string& name, Role role) {
  static const std::map<Role, int64_t> guesses = {{Role::kBatch, 1},     {Role::kChannels, 3},
                                                  {Role::kSide, 224},    {Role::kLength, 128},
                                                  {Role::kNewTokens, 1}, {Role::kPastTokens, 127}};
  if (Find(name) == nullptr) dimensions_.push_back({name, role, guesses.at(role)});
}

// A decoder's mask covers the past tokens and the new ones, whatever the exporter calls that.
void FreeDimensions::AddFormula(const ValueInfo& input, size_t axis, Role role) {
  const std::string& name = (*input.shape)[axis].name;
  if (Find(name) != nullptr) return;
  const Dimension* past = FirstWith(Role::kPastTokens);
  const Dimension* fresh = FirstWith(Role::kNewTokens);
  if (role == Role::kNewTokens && Mentions(input.name, {"mask"}) && past != nullptr) {
    dimensions_.push_back({name, role, 0, past->name + " + " + (fresh ? fresh->name : "1")});
    return;
  }
  if (!IsFormula(name)) return Add(name, role);
  Evaluate(name, [&](const std::string& variable) {
    Add(variable, role);
    return 1;
  });
  dimensions_.push_back({name, role, 0, name});
}

FreeDimensions::Dimension* FreeDimensions::Find(const std::string& name) {
  const auto found = std::ranges::find(dimensions_, name, &Dimension::name);
  return found != dimensions_.end() ? &*found : nullptr;
}

const FreeDimensions::Dimension* FreeDimensions::FirstWith(Role role) const {
  const auto found = std::ranges::find_if(dimensions_, [&](const Dimension& dimension) {
    return dimension.role == role && dimension.formula.empty();
  });
  return found != dimensions_.end() ? &*found : nullptr;
}

void FreeDimensions::Set(const std::string& name, int64_t size) {
  Dimension* dimension = Find(name);
  if (dimension == nullptr) {
    std::vector<std::string> names;
    names.reserve(dimensions_.size());
    for (const Dimension& known : dimensions_) names.push_back("'" + known.name + "'");
    Fail("--dim names '{}', but the model's inputs have {}{}", name,
         names.empty() ? "no free dimension" : "these free dimensions: ",
         internal::Join(names, ", "));
  }
  *dimension = {name, dimension->role, size, "", /*is_set=*/true};
}

void FreeDimensions::SetLike(const std::string& input, const TensorSpec& spec) {
  given_[input] = spec;
  const auto info = std::ranges::find(inputs_, input, &ValueInfo::name);
  if (info == inputs_.end() || !info->shape || std::ssize(*info->shape) != spec.shape.rank())
    return;
  for (int axis = 0; axis < spec.shape.rank(); ++axis) {
    const auto& [size, name] = (*info->shape)[axis];
    if (!size && !Find(name)->is_set) Set(name, spec.shape[axis]);
  }
}

int64_t FreeDimensions::SizeOf(const std::string& name) const {
  const auto named = [&](const std::string& wanted) -> const Dimension& {
    const auto found = std::ranges::find(dimensions_, wanted, &Dimension::name);
    Require(found != dimensions_.end(), "give the size of '{}' with --dim", name);
    return *found;
  };
  const Dimension& dimension = named(name);
  if (dimension.formula.empty()) return dimension.size;
  return Evaluate(dimension.formula, [&](const std::string& other) { return named(other).size; });
}

std::map<std::string, TensorSpec> FreeDimensions::Specs() const {
  std::map<std::string, TensorSpec> specs = given_;
  for (const ValueInfo& input : inputs_) {
    if (given_.contains(input.name)) continue;
    Require(input.shape.has_value(),
            "the model gives no shape for '{0}'; give one with --input {0} --input_dims",
            input.name);
    std::vector<int64_t> dims;
    for (const auto& [size, name] : *input.shape) dims.push_back(size ? *size : SizeOf(name));
    specs[input.name] = {input.dtype, Shape(dims)};
  }
  return specs;
}

int FreeDimensions::OperatorsPassed(const NetDef& net, const Workspace& weights) const try {
  weights.InferShapes(net, Specs());
  return net.op_size();
} catch (const internal::OperatorError& error) {
  return std::min(error.index(), net.op_size());
} catch (const Error&) {
  return -1;
}

// Makes the one change that takes shape inference furthest, until it gets through or none helps.
void FreeDimensions::Fit(const NetDef& net, const Workspace& weights) {
  constexpr int kMaxTries = 400;
  const auto is_guess = [](const Dimension& d) { return !d.is_set && d.formula.empty(); };
  if (std::ranges::none_of(dimensions_, is_guess)) return;
  const std::vector<Dimension> guesses = dimensions_;
  int tries = 0;
  int passed = OperatorsPassed(net, weights);
  for (int before = -1; before < passed && passed < net.op_size();) {
    before = passed;
    std::vector<Dimension> best = dimensions_;
    // From the back, since the batch is the least likely to be at fault.
    for (auto dimension = dimensions_.rbegin(); dimension != dimensions_.rend(); ++dimension) {
      if (!is_guess(*dimension)) continue;
      const int64_t guess = dimension->size;
      for (const int64_t size : SizesToTry(guess, net.op(before), weights)) {
        if (passed == net.op_size() || ++tries > kMaxTries) break;
        dimension->size = size;
        if (const int now = OperatorsPassed(net, weights); now > passed) {
          passed = now;
          best = dimensions_;
        }
      }
      dimension->size = guess;
    }
    dimensions_ = best;
  }
  if (passed < net.op_size()) dimensions_ = guesses;
}

int64_t FreeDimensions::Length() const {
  const Dimension* length = FirstWith(Role::kLength);
  return length != nullptr ? length->size : 1;
}

std::vector<Profile::Dimension> FreeDimensions::Sizes() const {
  std::vector<Profile::Dimension> sizes;
  sizes.reserve(dimensions_.size());
  for (const Dimension& dimension : dimensions_)
    sizes.push_back({dimension.name, SizeOf(dimension.name)});
  return sizes;
}

}  // namespace doppio::benchmark_net
