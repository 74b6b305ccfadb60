// Internal: what the workspace ops of control flow do with single blobs.
#pragma once

#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {

// Gives `to` the value of `from`, or none. A large tensor is shared until either is written.
inline void CopyBlob(Blob& from, Blob& to) {
  if (&from == &to) return;
  if (from.tensor().dtype() == DType::kUndefined) return to.Clear();
  if (!to.Share(from)) to.Assign(from.tensor());
}

// A blob that belongs to no table.
class LooseBlob : public Blob {
 public:
  LooseBlob() : Blob(epoch_) {}

 private:
  std::atomic<uint64_t> epoch_ = 0;
};

inline void WriteFlag(bool flag, Blob& blob) {
  *static_cast<bool*>(blob.Resized({DType::kBool, {}}, {})) = flag;
  blob.CountWrite();
}

// The object at one of the operator's inputs. Throws if it is anything else.
template <class T>
const T& ObjectAt(const WorkspaceOpContext& context, size_t input) {
  const Tensor& value = context.inputs[input]->tensor();
  const std::string& name = context.names.inputs[input];
  Require(value.dtype() != DType::kUndefined, "input '{}' has no value yet", name);
  Require(value.spec().object_type == &kObjectType<T>, "'{}' is {}, but must be {}", name,
          value.spec(), TensorSpec(&kObjectType<T>));
  return value.object<T>();
}

// The object in an output, which is new if the blob held anything else.
template <class T>
T& MutableObject(Blob& blob) {
  blob.CountWrite();
  return *static_cast<T*>(blob.Resized(TensorSpec(&kObjectType<T>), {}));
}

// The base of an object that lasts no longer than its process.
struct Unsaved {
  [[noreturn]] static std::string Save() { Fail("this type of object cannot be saved or fetched"); }
  [[noreturn]] static void Load(std::string_view) { Fail("this type of object cannot be loaded"); }
};

}  // namespace doppio::internal
