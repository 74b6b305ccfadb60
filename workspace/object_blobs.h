// Internal: objects as the BlobProtos of a checkpoint. What an object's Save returns is the
// message's content. But Caffe2 puts counters and indexes in other fields, so theirs is the
// message.
#pragma once

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

inline constexpr std::string_view kCounterBlobType = "std::unique_ptr<Counter<int64_t>>";
inline constexpr std::string_view kIndexBlobType = "std::unique_ptr<caffe2::IndexBase>";

inline bool SavesAMessage(const ObjectType* type) {
  return type->name == kCounterBlobType || type->name == kIndexBlobType;
}

inline BlobProto ParseSavedMessage(std::string_view saved) {
  BlobProto blob;
  Require(blob.ParsePartialFromString(std::string(saved)), "the saved object is damaged");
  return blob;
}

inline BlobProto ObjectToBlob(const std::string& name, const Tensor& object) {
  const ObjectType* type = object.spec().object_type;
  BlobProto blob;
  if (SavesAMessage(type)) {
    blob = ParseSavedMessage(SaveObject(object));
  } else {
    blob.set_content(SaveObject(object));
  }
  blob.set_name(name);
  blob.set_type(std::string(type->name));
  return blob;
}

inline Tensor ObjectFromBlob(const ObjectType* type, const BlobProto& blob) {
  return LoadObject(type, SavesAMessage(type) ? blob.SerializePartialAsString() : blob.content());
}

}  // namespace doppio::internal
