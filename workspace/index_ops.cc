// Indexes: dictionaries that number their keys from 1, in the order in which they first come.
#include <mutex>
#include <sstream>

#include "doppio/operators/named.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/workspace/blob_values.h"
#include "doppio/workspace/key_ids.h"
#include "doppio/workspace/object_blobs.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

constexpr TypeList<int32_t, int64_t, std::string> kKeyTypes;

// Thread-safe.
class KeyIndex {
 public:
  KeyIndex(DType dtype, int64_t max_elements) : dtype_(dtype), max_elements_(max_elements) {}

  void Get(const Tensor& keys, int64_t* ids) {
    const std::scoped_lock lock(mutex_);
    WithKeys(keys, [&](auto given, auto& known) {
      constexpr size_t kLookahead = 16;
      const bool frozen = frozen_;
      for (size_t i = 0; i < given.size(); ++i) {
        if (i + kLookahead < given.size()) known.Prefetch(given[i + kLookahead]);
        const int64_t id = known.Find(given[i]);
        ids[i] = id != 0 || frozen ? id : Add(given[i], known);
      }
    });
  }

  // Changes nothing if it throws.
  void Replace(const Tensor& keys, size_t skipped) {
    Require(keys.shape().rank() == 1 && keys.shape()[0] >= static_cast<int64_t>(skipped),
            "the keys are {}, but must be a list of at least {}", keys.spec(), skipped);
    const std::scoped_lock lock(mutex_);
    WithKeys(keys, [&](auto given, auto& known) {
      std::remove_reference_t<decltype(known)> fresh;
      for (const auto& key : given.subspan(skipped)) {
        Require(fresh.Find(key) == 0, "key {} repeats an earlier one", &key - given.data());
        Add(key, fresh);
      }
      known = std::move(fresh);
    });
  }

  Tensor Keys() {
    const std::scoped_lock lock(mutex_);
    Tensor keys(dtype_, {KeyCount()});
    kKeyTypes.Visit(dtype_, [&]<class T>(T) {
      std::copy(Known<T>().keys().begin(), Known<T>().keys().end(), keys.values<T>().begin());
    });
    return keys;
  }

  // With the 0 of unknown keys.
  int64_t Size() {
    const std::scoped_lock lock(mutex_);
    return KeyCount() + 1;
  }

  void Freeze() { frozen_ = true; }
  bool frozen() const { return frozen_; }
  int64_t max_elements() const { return max_elements_; }

 private:
  int64_t KeyCount() const { return std::ssize(numbers_.keys()) + std::ssize(strings_.keys()); }

  template <class T>
  std::conditional_t<std::is_integral_v<T>, NumberIds, StringIds>& Known() {
    if constexpr (std::is_integral_v<T>) {
      return numbers_;
    } else {
      return strings_;
    }
  }

  template <class Action>
  void WithKeys(const Tensor& keys, const Action& action) {
    Require(keys.dtype() == dtype_, "the keys are {}, but the index has {}", keys.spec(), dtype_);
    kKeyTypes.Visit(dtype_, [&]<class T>(T) { action(keys.values<T>(), Known<T>()); });
  }

  template <class Key, class Ids>
  int64_t Add(const Key& key, Ids& known) const {
    Require(std::ssize(known.keys()) + 1 < max_elements_, "the index is full: max_elements is {}",
            max_elements_);
    return known.Add(key);
  }

  const DType dtype_;
  const int64_t max_elements_;
  std::atomic<bool> frozen_ = false;
  std::mutex mutex_;
  NumberIds numbers_;
  StringIds strings_;
};

struct IndexHandle {
  static constexpr std::string_view kName = kIndexBlobType;
  std::shared_ptr<KeyIndex> index = std::make_shared<KeyIndex>(DType::kInt64, 0);

  std::string Save() const {
    BlobProto blob;
    *blob.mutable_tensor() = TensorToProto(index->Keys());
    blob.set_content(fmt::format("{} {:d}", index->max_elements(), index->frozen()));
    return blob.SerializeAsString();
  }

  void Load(std::string_view saved) {
    const BlobProto blob = ParseSavedMessage(saved);
    int64_t max_elements = 0;
    bool frozen = false;
    std::istringstream content(blob.content());
    content.imbue(std::locale::classic());
    Require(!(content >> max_elements >> frozen).fail(), "the saved index is damaged");
    const Tensor keys = TensorFromProto(blob.tensor());
    Require((kKeyTypes.kMask >> static_cast<int>(keys.dtype()) & 1) != 0, "an index cannot hold {}",
            keys.spec());
    index = std::make_shared<KeyIndex>(keys.dtype(), max_elements);
    index->Replace(keys, 0);
    if (frozen) index->Freeze();
  }
};

struct IndexOp {
  static constexpr bool kOnlyItsBlobs = true;

  static void DescribeIndex(Schema& op) {
    op.ObjectInput<IndexHandle>("index", "From LongIndexCreate or its like.");
  }
  static KeyIndex& IndexOf(const WorkspaceOpContext& context) {
    return *ObjectAt<IndexHandle>(context, 0).index;
  }
};

struct IndexCreate : IndexOp {
  explicit IndexCreate(DType key_type) : dtype(key_type) {}
  DType dtype;
  int64_t max_elements = INT32_MAX;

  void Describe(Schema& op) {
    op.ObjectOutput<IndexHandle>("index", "An empty index.");
    op.Arg("max_elements", max_elements, "Its most ids, with the 0 of unknown keys.").AtLeast(0);
  }
  void Run(const WorkspaceOpContext& context) const {
    MutableObject<IndexHandle>(*context.outputs[0]).index =
        std::make_shared<KeyIndex>(dtype, max_elements);
  }
};

struct IndexGet {
  static constexpr std::string_view kName = "IndexGet";
  static constexpr std::string_view kDoc =
      "The id of each key. A new key gets the next id, or 0 if the index is frozen.";

  static void Describe(Schema& op) {
    IndexOp::DescribeIndex(op);
    op.Input("keys", kKeyTypes, "Any shape, of the index's type.");
    op.Output("ids", "int64, shaped like the keys.");
  }
  static TensorSpec Infer(Specs& io) {
    io.SetOutput(0, DType::kInt64, io.input(1).shape);
    return {io.input(1).dtype, io.input(1).shape};
  }
  static Kernel Cpu(const TensorSpec& keys, const CpuDevice&) {
    return {"hash", [keys](const Buffers& io) {
              io.in<IndexHandle>(0)->index->Get(Borrowed(keys, io.inputs[1]), io.out<int64_t>(0));
            }};
  }
  static void Gradient(Backward&) {}
};

struct IndexLoad : IndexOp {
  static constexpr std::string_view kName = "IndexLoad";
  static constexpr std::string_view kDoc = "Replaces the keys of an index.";
  bool skip_first_entry = false;

  void Describe(Schema& op) {
    DescribeIndex(op);
    op.Input("keys", kKeyTypes, "[N], in the order of their ids.");
    op.ObjectOutput<IndexHandle>("same", "The same index.");
    op.Arg("skip_first_entry", skip_first_entry, "The first key stands for the id 0.");
  }
  void Run(const WorkspaceOpContext& context) const {
    IndexOf(context).Replace(context.inputs[1]->tensor().To({}), skip_first_entry ? 1 : 0);
    CopyBlob(*context.inputs[0], *context.outputs[0]);
  }
};

struct IndexStore : IndexOp {
  static constexpr std::string_view kName = "IndexStore";
  static constexpr std::string_view kDoc = "Lists the keys of an index.";

  static void Describe(Schema& op) {
    DescribeIndex(op);
    op.Output("keys", "[N], in the order of their ids.");
  }
  static void Run(const WorkspaceOpContext& context) {
    context.outputs[0]->Set(IndexOf(context).Keys());
  }
};

struct IndexFreeze : IndexOp {
  static constexpr std::string_view kName = "IndexFreeze";
  static constexpr std::string_view kDoc = "Stops IndexGet from adding keys to an index.";

  static void Describe(Schema& op) {
    DescribeIndex(op);
    op.ObjectOutput<IndexHandle>("same", "The same index.");
  }
  static void Run(const WorkspaceOpContext& context) {
    IndexOf(context).Freeze();
    CopyBlob(*context.inputs[0], *context.outputs[0]);
  }
};

struct IndexSize : IndexOp {
  static constexpr std::string_view kName = "IndexSize";
  static constexpr std::string_view kDoc =
      "Counts the ids of an index, with the 0 of unknown keys.";

  static void Describe(Schema& op) {
    DescribeIndex(op);
    op.Output("size", "An int64 scalar.");
  }
  static void Run(const WorkspaceOpContext& context) {
    context.outputs[0]->Assign(Tensor::Of<int64_t>({}, {IndexOf(context).Size()}));
  }
};

using IntIndexCreate = ops::Named<"IntIndexCreate", ops::With<IndexCreate, DType::kInt32>,
                                  "LongIndexCreate for int32 keys.">;
using LongIndexCreate =
    ops::Named<"LongIndexCreate", ops::With<IndexCreate, DType::kInt64>,
               "Makes an index: a dictionary that gives int64 keys the ids 1, 2, 3 and so on.">;
using StringIndexCreate = ops::Named<"StringIndexCreate", ops::With<IndexCreate, DType::kString>,
                                     "LongIndexCreate for strings.">;

}  // namespace

std::span<const OpEntry> IndexOps() {
  static constexpr std::array kEntries = {
      WorkspaceOp<IntIndexCreate>::Entry(),    WorkspaceOp<LongIndexCreate>::Entry(),
      WorkspaceOp<StringIndexCreate>::Entry(), Entry<IndexGet>(),
      WorkspaceOp<IndexLoad>::Entry(),         WorkspaceOp<IndexStore>::Entry(),
      WorkspaceOp<IndexFreeze>::Entry(),       WorkspaceOp<IndexSize>::Entry()};
  return kEntries;
}

}  // namespace doppio::internal
