#include <cstring>

#include "doppio/runtime/net/workspace_op.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

// One run of a collective operator, whose time counts as communication. Tensors are sent from and
// received in the CPU's memory.
class Exchange {
 public:
  explicit Exchange(const WorkspaceOpContext& context) : context_(context) {}
  Exchange(const Exchange&) = delete;
  ~Exchange() { communicator().times.communication_ms += stopwatch_.Elapsed(); }

  Communicator& communicator() const { return context_.environment.communicator; }
  const std::string& name(size_t input) const { return context_.names.inputs[input]; }

  const Tensor& Input(size_t index, uint32_t type_mask) const {
    const DType dtype = context_.inputs[index]->tensor().dtype();
    Require(dtype != DType::kUndefined, "input '{}' has no value yet", name(index));
    Require((type_mask >> static_cast<int>(dtype) & 1) != 0, "input '{}' is {}, but must be {}",
            name(index), dtype, TypeNames(type_mask));
    return context_.environment.device_copies.Read(*context_.inputs[index], {});
  }

  void Wait(const Collective& collective) const {
    communicator().Wait(collective, [&] { context_.environment.ThrowIfCancelled(); });
  }

  void Perform(const std::shared_ptr<Collective>& collective) const {
    WorldGroup().Start(collective);
    Wait(*collective);
  }

  // With `average`, the values are divided by the number of ranks on their way.
  void Output(size_t index, const TensorSpec& spec, std::byte* data, bool average) const {
    Blob& blob = *context_.outputs[index];
    void* to = context_.device.is_cuda() ? data : blob.Resized(spec, {});
    if (average) {
      kFloats.Visit(spec.dtype, [&]<class T>(T) {
        const T* from = reinterpret_cast<const T*>(data);
        const T share = T{1} / static_cast<T>(WorldGroup().size());
        const int64_t count = spec.shape.elements();
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) static_cast<T*>(to)[i] = from[i] * share;
      });
    } else if (to != data && spec.bytes() > 0) {
      std::memcpy(to, data, spec.bytes());
    }
    blob.CountWrite();
    if (context_.device.is_cuda())
      blob.Replace(
          [&](Tensor& tensor) { AssignOn(context_.device, Borrowed(spec, data), tensor); });
  }

 private:
  const WorkspaceOpContext& context_;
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

  Exchange Begin(const WorkspaceOpContext& context) const {
    Require(status_blob.empty(), "status_blob is not supported; a collective that fails throws");
    return Exchange(context);
  }
};

struct Allreduce : GlooArguments {
  static constexpr std::string_view kName = "Allreduce";
  static constexpr std::string_view kDoc = "Gives every rank the sum of all ranks' X.";
  bool average = false;

  void Describe(Schema& op) {
    op.Input("X", kNumbers, "Of one name, type and shape on all ranks.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("average", average, "Divides floats by the number of ranks.");
    GlooArguments::Describe(op);
  }

  void Run(const WorkspaceOpContext& context) const {
    const Exchange exchange = Begin(context);
    const Tensor& x = exchange.Input(0, average ? kFloats.kMask : kNumbers.kMask);
    const TensorSpec spec = x.spec();
    const auto sum =
        NewCollective(Collective::Kind::kSum, fmt::format("sums '{}' {}", exchange.name(0), spec),
                      x.data(), spec.bytes());
    sum->dtype = spec.dtype;
    exchange.Perform(sum);
    exchange.Output(0, spec, sum->bytes.data(), average);
  }
};

struct BroadcastFromRoot : GlooArguments {
  static constexpr std::string_view kName = "Broadcast";
  static constexpr std::string_view kDoc = "Gives every rank the X of one.";
  int64_t root = 0;
  bool once = false;
  bool done = false;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Of one name, type and shape on all ranks.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("root", root, "The rank that sends.").AtLeast(0);
    op.Arg("once", once, "Does nothing after the net's first run.");
    GlooArguments::Describe(op);
  }

  void Run(const WorkspaceOpContext& context) {
    if (once && done) return;
    Require(root < WorldGroup().size(), "root is {}, but there are {} ranks", root,
            WorldGroup().size());
    const Exchange exchange = Begin(context);
    const Tensor& x = exchange.Input(0, kAnyType.kMask | 1U << static_cast<int>(DType::kObject));
    const TensorSpec spec = x.spec();
    const bool serialized = spec.cpu_only();
    const std::string message = spec.object_type ? SaveObject(x)
                                : serialized     ? TensorToProto(x).SerializeAsString()
                                                 : "";
    const auto sent = NewCollective(
        Collective::Kind::kBroadcast,
        fmt::format("broadcasts '{}' {} from rank {}", exchange.name(0), spec, root),
        serialized ? message.data() : x.data(), serialized ? message.size() : spec.bytes());
    sent->root = static_cast<int>(root);
    exchange.Perform(sent);
    done = true;
    if (!serialized) return exchange.Output(0, spec, sent->bytes.data(), /*average=*/false);
    const std::string received(reinterpret_cast<const char*>(sent->bytes.data()),
                               sent->bytes.size());
    if (spec.object_type) return context.outputs[0]->Assign(LoadObject(spec.object_type, received));
    TensorProto proto;
    Require(proto.ParseFromString(received),
            "the strings are longer than protobuf's limit of 2 GiB");
    context.outputs[0]->Assign(TensorFromProto(proto));
  }
};

struct Allgather : GlooArguments {
  static constexpr std::string_view kName = "Allgather";
  static constexpr std::string_view kDoc =
      "Gives every rank all ranks' X, joined along the first axis in their order.";
  static constexpr uint32_t kTypes = kAnyType.kMask & ~TypeList<std::string>::kMask;
  bool average = false;

  void Describe(Schema& op) {
    op.Input("X", kAnyType, "Not strings. Only its first axis may differ. A scalar is one row.");
    op.Output("Y", "The rows of all, of under 2 GiB.");
    op.Arg("average", average, "Divides floats by the number of ranks.");
    GlooArguments::Describe(op);
  }

  void Run(const WorkspaceOpContext& context) const {
    const Exchange exchange = Begin(context);
    const Tensor& x = exchange.Input(0, average ? kFloats.kMask : kTypes);
    TensorSpec spec = {x.dtype(), x.shape().rank() > 0 ? x.shape() : Shape{1}};
    const auto rows = NewCollective(Collective::Kind::kGather,
                                    fmt::format("gathers '{}' in rows of {}", exchange.name(0),
                                                TensorSpec(spec.dtype, spec.shape.With(0, 1))),
                                    x.data(), spec.bytes());
    rows->rows = spec.shape[0];
    exchange.Perform(rows);
    spec.shape = spec.shape.With(0, rows->rows);
    exchange.Output(0, spec, rows->bytes.data(), average);
  }
};

struct Barrier : GlooArguments {
  static constexpr std::string_view kName = "Barrier";
  static constexpr std::string_view kDoc = "Waits until every rank has come this far.";

  void Run(const WorkspaceOpContext& context) const {
    Begin(context).Perform(NewCollective(Collective::Kind::kBarrier, "is at a barrier"));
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
    op.Arg("bucket_bytes", bucket_bytes, "A bucket is sent once it holds this much.").AtLeast(0);
  }

  void Run(const WorkspaceOpContext& context) const {
    const Exchange exchange(context);
    if (first) exchange.communicator().Clear();
    exchange.communicator().Add(exchange.name(0), exchange.Input(0, kFloats.kMask), bucket_bytes);
  }
};

// How long at least one of these buckets, which have all arrived, was on its way before `end`.
double TravelMsBefore(Collective::Clock::time_point end,
                      std::span<const Communicator::Bucket> buckets) {
  std::chrono::duration<double, std::milli> total{};
  Collective::Clock::time_point counted;
  for (const Communicator::Bucket& bucket : buckets) {
    const Collective::Clock::time_point from = std::max(counted, bucket.sum->agreed);
    counted = std::min(end, bucket.sum->finished);
    if (counted > from) total += counted - from;
  }
  return total.count();
}

struct FinishAverage {
  static constexpr std::string_view kName = "FinishAverage";
  static constexpr std::string_view kDoc = "Waits for the means that StartAverage has begun.";

  void Describe(Schema& op) { op.Outputs("means", "One for each StartAverage, in their order."); }

  void Run(const WorkspaceOpContext& context) const {
    const Exchange exchange(context);
    const Collective::Clock::time_point computed = Collective::Clock::now();
    const std::span<const Communicator::Bucket> buckets = exchange.communicator().Flush();
    size_t count = 0;
    for (const Communicator::Bucket& bucket : buckets) count += bucket.specs.size();
    Require(count == context.outputs.size(), "it has {} outputs, but {} means were started",
            context.outputs.size(), count);
    size_t output = 0;
    for (const Communicator::Bucket& bucket : buckets) {
      exchange.Wait(*bucket.sum);
      std::byte* data = bucket.sum->bytes.data();
      for (const TensorSpec& spec : bucket.specs)
        exchange.Output(output++, spec, std::exchange(data, data + spec.bytes()),
                        /*average=*/true);
    }
    exchange.communicator().times.hidden_ms += TravelMsBefore(computed, buckets);
    exchange.communicator().Clear();
  }
};

}  // namespace

std::span<const OpEntry> CollectiveOps() {
  return kWorkspaceOps<Allreduce, BroadcastFromRoot, Allgather, Barrier, StartAverage,
                       FinishAverage>;
}

}  // namespace doppio::internal
