#include "doppio/operators/utility/masks.h"

#include "doppio/kernels/copy/bytes.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

constexpr TypeList<int32_t, int64_t, bool, std::string> kMemberTypes;

// A binary search without branches, which no processor could predict.
template <class Key>
bool HasSorted(const std::vector<Key>& sorted, const Key& key) {
  if (sorted.empty()) return false;
  const Key* first = sorted.data();
  for (size_t count = sorted.size(); count > 1; count -= count / 2)
    first += first[count / 2] <= key ? count / 2 : 0;
  return *first == key;
}

template <class T>
Kernel MembershipKernel(const IsMemberOf::Params& params) {
  using Key = std::conditional_t<std::is_same_v<T, std::string>, std::string, int64_t>;
  std::vector<Key> members;
  if (params.members) std::ranges::copy(params.members->values<Key>(), std::back_inserter(members));
  std::ranges::sort(members);
  return {"search", [members, count = params.x.shape.elements()](const Buffers& io) {
            ParallelForDynamic(count, 4, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i)
                io.out<bool>(0)[i] = HasSorted<Key>(members, io.in<T>(0)[i]);
            });
          }};
}

// The scratch memory counts the values that have been taken for each mask.
template <class T>
void MergeMasked(const BooleanUnmask::Params& params, const Buffers& io) {
  const size_t masks = params.counts.size();
  auto* taken = reinterpret_cast<int64_t*>(io.scratch);
  std::fill_n(taken, masks, 0);
  for (int64_t i = 0; i < params.y.shape.elements(); ++i) {
    size_t mask = 0;
    while (mask < masks && !io.in<bool>(2 * mask)[i]) ++mask;
    Require(mask < masks, "no mask is true at position {}", i);
    Require(taken[mask] < params.counts[mask], "mask {} needs more than its {} values", mask,
            params.counts[mask]);
    io.out<T>(0)[i] = io.in<T>(2 * mask + 1)[taken[mask]++];
  }
  for (size_t mask = 0; mask < masks; ++mask) {
    Require(taken[mask] == params.counts[mask], "mask {} takes only {} of its {} values", mask,
            taken[mask], params.counts[mask]);
  }
}

}  // namespace

void IsMemberOf::Describe(Schema& op) {
  op.Input("X", kMemberTypes, "Any shape.");
  op.Output("Y", "bool, shaped like X.");
  op.Arg("value", value, "A list of integers, or of strings.");
  op.Arg("dtype", dtype, "X's type, as a TensorProto.DataType. It is only checked.");
}

IsMemberOf::Params IsMemberOf::Infer(Specs& io) const {
  const InputSpec x = io.input(0);
  Require(!dtype || *dtype == static_cast<int64_t>(x.dtype), "dtype is not the type of {}", x);
  io.SetOutput(0, DType::kBool, x.shape);
  if (!value || value->shape().elements() == 0) return {x, nullptr};
  Require(value->dtype() == (x.dtype == DType::kString ? DType::kString : DType::kInt64),
          "the values are of {}, and cannot be compared with {}", value->dtype(), x);
  return {x, value};
}

Kernel IsMemberOf::Cpu(const Params& params, const CpuDevice&) {
  return kMemberTypes.Visit(params.x.dtype,
                            [&]<class T>(const T&) { return MembershipKernel<T>(params); });
}

void BooleanUnmask::Describe(Schema& op) {
  op.Input("mask", kBool, "A vector.");
  op.Inputs("rest", kAnyType, "Its values, a vector; then more masks, each with its values.");
  op.Output("Y", "As long as a mask, of the values' type.");
}

BooleanUnmask::Params BooleanUnmask::Infer(Specs& io) {
  Require(io.input_count() % 2 == 0, "each mask must be followed by its values");
  Params params = {{io.input(1).dtype, {io.input(0).shape.elements()}}};
  for (int i = 0; i < io.input_count(); i += 2) {
    RequireSpec(io.input(i), {DType::kBool, params.y.shape});
    params.counts.push_back(io.input(i + 1).shape.elements());
    RequireSpec(io.input(i + 1), {params.y.dtype, {params.counts.back()}});
  }
  io.SetOutput(0, params.y.dtype, params.y.shape);
  return params;
}

Kernel BooleanUnmask::Cpu(const Params& params, const CpuDevice&) {
  const auto merge =
      params.y.dtype == DType::kString
          ? &MergeMasked<std::string>
          : ForElementSize(params.y.dtype, []<class T>(T) { return &MergeMasked<T>; });
  return {"merge", [=](const Buffers& io) { merge(params, io); },
          params.counts.size() * sizeof(int64_t)};
}

}  // namespace doppio::ops
