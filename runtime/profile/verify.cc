#include "doppio/runtime/profile/verify.h"

#include <cmath>

#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/net/placement.h"

namespace doppio::internal {
namespace {

template <class T>
double ToDouble(const T& value) {
  if constexpr (kIsHalf<T>) {
    return ToFloat(value);
  } else {
    return static_cast<double>(value);
  }
}

// The real number that an element stands for.
template <class T>
double ValueAt(const Tensor& tensor, int64_t index) {
  const double stored = ToDouble(static_cast<const T*>(tensor.data())[index]);
  const auto& [scale, zero_point] = tensor.spec().quantization;
  return IsQuantized(kDTypeOf<T>) ? scale * (stored - zero_point) : stored;
}

bool IsFinite(const Tensor& anywhere) {
  if (anywhere.device().is_cuda()) return IsFinite(anywhere.To({}));
  if ((kAnyFloat.kMask >> static_cast<int>(anywhere.dtype()) & 1) == 0) return true;
  return kAnyFloat.Visit(anywhere.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(anywhere.values<T>(),
                               [](T value) { return std::isfinite(ToDouble(value)); });
  });
}

// A layer that writes a part of a Concat leaves the rest as it finds it, which may be anything.
void ClearArenaPlace(const ParsedOp& op, BlobTable& blobs) {
  for (const std::string& name : op.outputs()) {
    Blob& blob = *blobs.Find(name);
    const Tensor& output = blob.tensor();
    const auto shares = [&](const std::string& input) {
      return blobs.Find(input)->tensor().data() == output.data();
    };
    if (output.capacity() > 0 || output.dtype() != DType::kFloat32 || output.device().is_cuda() ||
        std::ranges::any_of(op.inputs(), shares))
      continue;
    blob.Replace([](Tensor& tensor) { std::ranges::fill(tensor.values<float>(), 0); });
  }
}

Accuracy::Output ErrorOf(const std::string& name, const Tensor& got, const Tensor& expected) {
  if (got == expected) return {name};
  if (got.spec() != expected.spec()) return {name, HUGE_VAL, HUGE_VAL};
  const auto compare = [&]<class T>(const T&) -> Accuracy::Output {
    if constexpr (std::is_same_v<T, std::string>) {
      return {name, HUGE_VAL, HUGE_VAL};
    } else {
      double largest = 0;
      double squares = 0;
      double norm = 0;
      for (int64_t i = 0; i < got.shape().elements(); ++i) {
        const double a = ValueAt<T>(got, i);
        const double b = ValueAt<T>(expected, i);
        if (std::isfinite(b)) norm += b * b;
        if (a == b || (std::isnan(a) && std::isnan(b))) continue;
        if (!std::isfinite(a) || !std::isfinite(b)) return {name, HUGE_VAL, HUGE_VAL};
        largest = std::max(largest, std::abs(a - b));
        squares += (a - b) * (a - b);
      }
      return {name, largest, squares > 0 ? std::sqrt(squares / norm) : 0};
    }
  };
  const DType dtype = got.dtype();
  return IsQuantized(dtype) ? kQuantized.Visit(dtype, compare) : kAnyType.Visit(dtype, compare);
}

}  // namespace

double WorstError(std::span<const Tensor> got, std::span<const Tensor> expected) {
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i)
    worst = std::max(worst, ErrorOf("", got[i], expected[i]).relative_l2_error);
  return worst;
}

Verifier::Verifier(NetDef net, std::vector<std::string> outputs, Environment& host)
    : outputs_(std::move(outputs)) {
  Environment own = {host.registry, std::make_shared<BlobTable>(host.blobs), host.threads,
                     host.cancelled};
  own.next_seed = host.next_seed;
  own.warned = host.warned;
  own.files = host.files;
  CheckNet(net, own);
  for (const std::string& name : OverwrittenInputs(net)) {
    Blob* blob = host.blobs->Find(name);
    overwritten_.emplace_back(blob, blob->tensor());
    own.blobs->Own(name).Replace([&](Tensor& tensor) { tensor = blob->tensor(); });
  }
  PlaceOn({}, net);
  for (OperatorDef& op : *net.mutable_op()) {
    op.set_engine("DIRECT," + op.engine());  // An Int8 operator's engine is part of its meaning.
    for (const std::string& name : op.output()) own.blobs->Own(name);
    for (const std::string& name : NestedBlobs(op).outputs) own.blobs->Own(name);
    const ParsedOp parsed(op, 0, host.registry);
    random_ |= parsed.is_workspace_op() ? parsed.instance().Draws() : !parsed.pure();
  }
  Net(net, own).Run();
  for (const std::string& name : outputs_)
    expected_.push_back(own.blobs->Get(name).tensor().To({}));
}

Accuracy Verifier::Check(Net& net, const std::function<const Tensor&(size_t)>& output) const {
  for (const auto& original : overwritten_) original.first->Assign(original.second);
  Accuracy accuracy = {.random = random_};
  const auto all_finite = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(names, [&](const std::string& name) {
      return IsFinite(net.environment().blobs->Find(name)->tensor());
    });
  };
  bool from_finite = false;
  net.RunInspected([&](size_t step, bool after) {
    if (accuracy.first_non_finite) return;
    const ParsedOp& op = net.steps()[step].op();
    if (!after) {
      from_finite = all_finite(op.inputs());
      ClearArenaPlace(op, *net.environment().blobs);
    }
    if (!after || !from_finite || all_finite(op.outputs())) return;
    const StepLabel label = net.LabelOf(step);
    accuracy.first_non_finite = {static_cast<int>(step), label.type, label.name};
  });
  for (size_t i = 0; i < outputs_.size(); ++i)
    accuracy.outputs.push_back(ErrorOf(outputs_[i], output(i).To({}), expected_[i]));
  return accuracy;
}

}  // namespace doppio::internal
