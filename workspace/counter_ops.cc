// Counters and flags that threads share. Their operators change the object behind an input, so the
// nets of a plan that use one need not take turns.
#include <variant>

#include "doppio/operators/named.h"
#include "doppio/operators/optimizer/mutex.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/blob_values.h"
#include "doppio/workspace/object_blobs.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

using AtomicCount = std::atomic<int64_t>;

void RequireOneElement(const InputSpec& input) {
  Require(input.shape.elements() == 1, "{} must have one element", input);
}

struct SharedCounter {
  static constexpr std::string_view kName = kCounterBlobType;
  std::shared_ptr<AtomicCount> count = std::make_shared<AtomicCount>(0);

  std::string Save() const {
    BlobProto blob;
    *blob.mutable_tensor() = TensorToProto(Tensor::Of<int64_t>({1}, {*count}));
    return blob.SerializeAsString();
  }

  void Load(std::string_view saved) {
    const Tensor value = TensorFromProto(ParseSavedMessage(saved).tensor());
    Require(value.spec() == TensorSpec(DType::kInt64, {1}), "a counter cannot hold {}",
            value.spec());
    count = std::make_shared<AtomicCount>(value.values<int64_t>()[0]);
  }
};

struct CreateCounter {
  static constexpr std::string_view kName = "CreateCounter";
  static constexpr std::string_view kDoc = "Makes a counter that threads can share.";
  int64_t init_count = 0;

  void Describe(Schema& op) {
    op.OptionalInput("count", TypeList<int64_t>(), "One element, in place of init_count.");
    op.ObjectOutput<SharedCounter>("counter", "A new counter.");
    op.Arg("init_count", init_count, "Its count.").AtLeast(0);
  }
  int64_t Infer(Specs& io) const {
    if (io.input(0).present) RequireOneElement(io.input(0));
    return init_count;
  }
  static Kernel Cpu(int64_t first, const CpuDevice&) {
    return {"scalar", [first](const Buffers& io) {
              const int64_t count = io.inputs.empty() ? first : *io.in<int64_t>(0);
              io.out<SharedCounter>(0)->count = std::make_shared<AtomicCount>(count);
            }};
  }
};

// Its output is `kUse(count)`.
template <auto kUse>
struct UseCounter {
  using Result = std::invoke_result_t<decltype(kUse), AtomicCount&>;

  static void Describe(Schema& op) {
    op.ObjectInput<SharedCounter>("counter", "From CreateCounter.");
    op.Output("Y", std::is_same_v<Result, bool> ? "A bool scalar." : "An int64 scalar.");
  }
  static std::monostate Infer(Specs& io) {
    io.SetOutput(0, kDTypeOf<Result>, {});
    return {};
  }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar",
            [](const Buffers& io) { *io.out<Result>(0) = kUse(*io.in<SharedCounter>(0)->count); }};
  }
};

int64_t Increment(AtomicCount& count) { return count++; }
bool Decrement(AtomicCount& count) { return count-- <= 0; }
int64_t CountOf(AtomicCount& count) { return count; }
bool IsDone(AtomicCount& count) { return count <= 0; }

using CountUp =
    ops::Named<"CountUp", UseCounter<Increment>, "Adds 1 to a counter. Y is the count before.">;
using CountDown = ops::Named<"CountDown", UseCounter<Decrement>,
                             "Takes 1 from a counter. Y says whether it was at most 0 before.">;
using RetrieveCount = ops::Named<"RetrieveCount", UseCounter<CountOf>, "Y is a counter's count.">;
using CheckCounterDone =
    ops::Named<"CheckCounterDone", UseCounter<IsDone>, "Y says whether a counter is at most 0.">;

struct ResetCounter {
  static constexpr std::string_view kName = "ResetCounter";
  static constexpr std::string_view kDoc = "Sets a counter.";
  int64_t init_count = 0;

  void Describe(Schema& op) {
    op.ObjectInput<SharedCounter>("counter", "From CreateCounter.");
    op.OptionalOutput("previous", "An int64 scalar: the count before.");
    op.Arg("init_count", init_count, "The new count.").AtLeast(0);
  }
  int64_t Infer(Specs& io) const {
    io.SetOutput(0, DType::kInt64, {});
    return init_count;
  }
  static Kernel Cpu(int64_t count, const CpuDevice&) {
    return {"scalar", [count](const Buffers& io) {
              const int64_t previous = io.in<SharedCounter>(0)->count->exchange(count);
              if (!io.outputs.empty()) *io.out<int64_t>(0) = previous;
            }};
  }
};

template <class T>
struct FetchAdd {
  static void Describe(Schema& op) {
    op.ObjectInput<ops::Mutex>("mutex", "From CreateMutex.");
    op.Input("A", TypeList<T>(), "One element.");
    op.Input("B", TypeList<T>(), "One element.");
    op.Output("sum", "A scalar: A + B. It is usually A's blob.");
    op.Output("previous", "A scalar: A.");
  }
  static std::monostate Infer(Specs& io) {
    for (const int i : {0, 1}) {
      RequireOneElement(io.input(i + 1));
      io.SetOutput(i, kDTypeOf<T>, {});
    }
    return {};
  }
  static double Flops(std::monostate) { return 1; }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers& io) {
              *io.out<T>(1) = *io.in<T>(1);
              __builtin_add_overflow(*io.in<T>(1), *io.in<T>(2), io.out<T>(0));  // It wraps.
            }};
  }
};

using AtomicFetchAdd =
    ops::Named<"AtomicFetchAdd", FetchAdd<int32_t>,
               "Adds to a number. The concurrent steps of a plan take turns on its blob.">;
using AtomicFetchAdd64 =
    ops::Named<"AtomicFetchAdd64", FetchAdd<int64_t>, "AtomicFetchAdd for int64.">;

struct AtomicBool : Unsaved {
  static constexpr std::string_view kName = "AtomicBool";
  std::shared_ptr<std::atomic<bool>> flag = std::make_shared<std::atomic<bool>>(false);
};

struct CreateAtomicBool {
  static constexpr std::string_view kName = "CreateAtomicBool";
  static constexpr std::string_view kDoc = "Makes a flag that threads can share.";

  static void Describe(Schema& op) { op.ObjectOutput<AtomicBool>("flag", "A new flag: false."); }
  static std::monostate Infer(Specs&) { return {}; }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers& io) { *io.out<AtomicBool>(0) = AtomicBool(); }};
  }
};

struct ConditionalSetAtomicBool {
  static constexpr std::string_view kName = "ConditionalSetAtomicBool";
  static constexpr std::string_view kDoc = "Sets a flag if a condition is true.";

  static void Describe(Schema& op) {
    op.ObjectInput<AtomicBool>("flag", "From CreateAtomicBool.");
    op.Input("condition", TypeList<bool>(), "One element.");
  }
  static std::monostate Infer(Specs& io) {
    RequireOneElement(io.input(1));
    return {};
  }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers& io) {
              if (*io.in<bool>(1)) *io.in<AtomicBool>(0)->flag = true;
            }};
  }
};

struct CheckAtomicBool {
  static constexpr std::string_view kName = "CheckAtomicBool";
  static constexpr std::string_view kDoc = "Reads a flag.";

  static void Describe(Schema& op) {
    op.ObjectInput<AtomicBool>("flag", "From CreateAtomicBool.");
    op.Output("Y", "bool[1]");
  }
  static std::monostate Infer(Specs& io) {
    io.SetOutput(0, DType::kBool, {1});
    return {};
  }
  static Kernel Cpu(std::monostate, const CpuDevice&) {
    return {"scalar", [](const Buffers& io) { *io.out<bool>(0) = *io.in<AtomicBool>(0)->flag; }};
  }
};

}  // namespace

std::span<const OpEntry> CounterOps() {
  static constexpr std::array kEntries = {Entry<CreateCounter>(),
                                          Entry<CountUp>(),
                                          Entry<CountDown>(),
                                          Entry<RetrieveCount>(),
                                          Entry<CheckCounterDone>(),
                                          Entry<ResetCounter>(),
                                          Entry<AtomicFetchAdd>(),
                                          Entry<AtomicFetchAdd64>(),
                                          Entry<CreateAtomicBool>(),
                                          Entry<CheckAtomicBool>(),
                                          Entry<ConditionalSetAtomicBool>()};
  return kEntries;
}

}  // namespace doppio::internal
