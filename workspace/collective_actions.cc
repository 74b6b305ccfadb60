#include <cstring>

#include "doppio/runtime/net/action.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/actions.h"

namespace doppio::internal {
namespace {

constexpr TypeList<float, double, int32_t, int64_t> kSummable;

// The part of an action that deals with other ranks. Tensors travel through the CPU's memory.
class Dealings {
 public:
  explicit Dealings(const ActionSite& site) : site_(site) {}
  Dealings(const Dealings&) = delete;
  ~Dealings() { traffic().spent.communication_ms += stopwatch_.Elapsed(); }

  Traffic& traffic() const { return site_.environment.traffic; }
  const std::string& name(size_t input) const { return site_.names.inputs[input]; }

  const Tensor& Input(size_t index, uint32_t type_mask) const {
    const DType dtype = site_.inputs[index]->tensor().dtype();
    Require(dtype != DType::kUndefined, "input '{}' has no value yet", name(index));
    Require((type_mask >> static_cast<int>(dtype) & 1) != 0, "input '{}' is {}, but must be {}",
            name(index), dtype, TypeNames(type_mask));
    return site_.environment.mirrors.Read(*site_.inputs[index], {});
  }

  void Finish(const Collective& collective) const {
    traffic().Finish(collective, [&] { site_.environment.ThrowIfCancelled(); });
  }

  void Perform(const std::shared_ptr<Collective>& collective) const {
    TheGroup().Start(collective);
    Finish(*collective);
  }

  // With `average`, the values are divided by the number of ranks on their way.
  void Output(size_t index, const TensorSpec& spec, std::byte* data, bool average) const {
    Blob& blob = *site_.outputs[index];
    void* to = site_.device.is_cuda() ? data : blob.Resized(spec, {});
    if (average) {
      kFloats.Visit(spec.dtype, [&]<class T>(T) {
        const T* from = reinterpret_cast<const T*>(data);
        const T share = T{1} / static_cast<T>(TheGroup().size());
        const int64_t count = spec.shape.elements();
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = from[i] * share;
      });
    } else if (to != data && spec.bytes() > 0) {
      std::memcpy(to, data, spec.bytes());
    }
    blob.CountWrite();
    if (site_.device.is_cuda())
      blob.Replace([&](Tensor& tensor) { AssignOn(site_.device, Borrowed(spec, data), tensor); });
  }

 private:
  const ActionSite& site_;
  Stopwatch stopwatch_;
};

std::shared_ptr<Collective> NewCollective(Collective::Kind kind, const std::string& description,
                                          const void* data = nullptr, size_t bytes = 0) {
  auto collective = std::make_shared<Collective>();
  collective->kind = kind;
  collective->description = description + "\n";
  collective->bytes.assign(static_cast<const std::byte*>(data),
                           static_cast<const std::byte*>(data) + bytes);
  return collective;
}

// The arguments that Caffe2's collectives have for their transport, Gloo.
struct GlooArguments {
  std::string status_blob;
  bool gpu_direct = false;

  void Describe(Schema& op) {
    op.Arg("status_blob", status_blob, "Refused: a failure is always an error.");
    op.Arg("gpu_direct", gpu_direct, "Has no effect.");
  }

  void Check() const {
    Require(status_blob.empty(), "status_blob is not supported; a collective that fails throws");
  }
};

struct Allreduce {
  static constexpr std::string_view kName = "Allreduce";
  static constexpr std::string_view kDoc = "Gives every rank the sum of all ranks' X.";
  bool average = false;
  GlooArguments gloo;

  void Describe(Schema& op) {
    op.Input("X", kSummable, "Of one name, type and shape on all ranks.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("average", average, "Divides floats by the number of ranks.");
    gloo.Describe(op);
  }

  Action Prepare(const ActionSite& site) const {
    gloo.Check();
    return [=, this] {
      const Dealings ranks(site);
      const Tensor& x = ranks.Input(0, average ? kFloats.kMask : kSummable.kMask);
      const TensorSpec spec = x.spec();
      const auto sum =
          NewCollective(Collective::Kind::kSum, fmt::format("sums '{}' {}", ranks.name(0), spec),
                        x.data(), spec.bytes());
      sum->dtype = spec.dtype;
      ranks.Perform(sum);
      ranks.Output(0, spec, sum->bytes.data(), average);
    };
  }
};

struct BroadcastFromRoot {
  static constexpr std::string_view kName = "Broadcast";
  static constexpr std::string_view kDoc = "Gives every rank the X of one.";
  int64_t root = 0;
  bool once = false;
  GlooArguments gloo;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Of one name, type and shape on all ranks.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("root", root, "The rank that sends.").AtLeast(0);
    op.Arg("once", once, "Does nothing after the net's first run.");
    gloo.Describe(op);
  }

  Action Prepare(const ActionSite& site) const {
    gloo.Check();
    Require(root < TheGroup().size(), "root is {}, but there are {} ranks", root,
            TheGroup().size());
    return [=, this, done = false]() mutable {
      if (once && done) return;
      const Dealings ranks(site);
      const Tensor& x = ranks.Input(0, kAnyType.kMask);
      const TensorSpec spec = x.spec();
      const bool strings = spec.dtype == DType::kString;
      const std::string message = strings ? TensorToProto(x).SerializeAsString() : "";
      const auto sent = NewCollective(
          Collective::Kind::kBroadcast,
          fmt::format("broadcasts '{}' {} from rank {}", ranks.name(0), spec, root),
          strings ? message.data() : x.data(), strings ? message.size() : spec.bytes());
      sent->root = static_cast<int>(root);
      ranks.Perform(sent);
      done = true;
      if (!strings) return ranks.Output(0, spec, sent->bytes.data(), /*average=*/false);
      TensorProto proto;
      Require(proto.ParseFromArray(sent->bytes.data(), static_cast<int>(sent->bytes.size())),
              "the strings are longer than protobuf's limit of 2 GiB");
      site.outputs[0]->Assign(TensorFromProto(proto));
    };
  }
};

struct Allgather {
  static constexpr std::string_view kName = "Allgather";
  static constexpr std::string_view kDoc =
      "Gives every rank all ranks' X, joined along the first axis in their order.";
  static constexpr uint32_t kTypes = kAnyType.kMask & ~TypeList<std::string>::kMask;
  bool average = false;
  GlooArguments gloo;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Not strings. Only its first axis may differ. A scalar is one row.");
    op.Output("Y", "The rows of all, of under 2 GiB.");
    op.Arg("average", average, "Divides floats by the number of ranks.");
    gloo.Describe(op);
  }

  Action Prepare(const ActionSite& site) const {
    gloo.Check();
    return [=, this] {
      const Dealings ranks(site);
      const Tensor& x = ranks.Input(0, average ? kFloats.kMask : kTypes);
      TensorSpec spec = {x.dtype(), x.shape().rank() > 0 ? x.shape() : Shape{1}};
      const auto rows = NewCollective(Collective::Kind::kGather,
                                      fmt::format("gathers '{}' in rows of {}", ranks.name(0),
                                                  TensorSpec(spec.dtype, spec.shape.With(0, 1))),
                                      x.data(), spec.bytes());
      rows->rows = spec.shape[0];
      ranks.Perform(rows);
      spec.shape = spec.shape.With(0, rows->rows);
      ranks.Output(0, spec, rows->bytes.data(), average);
    };
  }
};

struct Barrier {
  static constexpr std::string_view kName = "Barrier";
  static constexpr std::string_view kDoc = "Waits until every rank has come this far.";
  GlooArguments gloo;

  void Describe(Schema& op) { gloo.Describe(op); }

  Action Prepare(const ActionSite& site) const {
    gloo.Check();
    return [=] {
      Dealings(site).Perform(NewCollective(Collective::Kind::kBarrier, "is at a barrier"));
    };
  }
};

struct StartAverage {
  static constexpr std::string_view kName = "StartAverage";
  static constexpr std::string_view kDoc =
      "Puts a copy of X into a bucket, which is summed over the ranks while the net goes on.";
  bool first = false;
  int64_t bucket_bytes = 1 << 20;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "Of one name, type and shape on all ranks.");
    op.Arg("first", first, "Drops what a run that failed has left in the buckets.");
    op.Arg("bucket_bytes", bucket_bytes, "A bucket sets off once it holds this much.").AtLeast(0);
  }

  Action Prepare(const ActionSite& site) const {
    return [=, this] {
      const Dealings ranks(site);
      if (first) ranks.traffic().Clear();
      ranks.traffic().Add(ranks.name(0), ranks.Input(0, kFloats.kMask), bucket_bytes);
    };
  }
};

struct FinishAverage {
  static constexpr std::string_view kName = "FinishAverage";
  static constexpr std::string_view kDoc = "Waits for the means that StartAverage has begun.";

  void Describe(Schema& op) { op.Outputs("means", "One for each StartAverage, in their order."); }

  Action Prepare(const ActionSite& site) const {
    return [=] {
      const Dealings ranks(site);
      const std::span<const Traffic::Bucket> buckets = ranks.traffic().Flush();
      size_t count = 0;
      for (const Traffic::Bucket& bucket : buckets) count += bucket.specs.size();
      Require(count == site.outputs.size(), "it has {} outputs, but {} means were started",
              site.outputs.size(), count);
      size_t output = 0;
      for (const Traffic::Bucket& bucket : buckets) {
        ranks.Finish(*bucket.sum);
        std::byte* data = bucket.sum->bytes.data();
        for (const TensorSpec& spec : bucket.specs)
          ranks.Output(output++, spec, std::exchange(data, data + spec.bytes()), /*average=*/true);
      }
      ranks.traffic().Clear();
    };
  }
};

}  // namespace

std::span<const OpEntry> CollectiveActions() {
  static constexpr std::array kEntries = {
      ErasedAction<Allreduce>::Entry(),    ErasedAction<BroadcastFromRoot>::Entry(),
      ErasedAction<Allgather>::Entry(),    ErasedAction<Barrier>::Entry(),
      ErasedAction<StartAverage>::Entry(), ErasedAction<FinishAverage>::Entry()};
  return kEntries;
}

}  // namespace doppio::internal
