// Blobs that hold an object, such as a mutex, instead of numbers. The object's type is a copyable,
// default-constructible class with these members:
//
//   static constexpr std::string_view kName;  what files and errors call the type
//   std::string Save() const;                 may throw Error, if it cannot be saved
//   void Load(std::string_view saved);        throws Error unless Save could have returned that
//
// Registering an operator that has an ObjectInput<T> or an ObjectOutput<T> registers T. An object
// is copied wherever a tensor would be, so state that copies must share belongs behind a pointer.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace doppio::internal {

// One for each type, so its address identifies the type.
struct ObjectType {
  std::string_view name;
  std::shared_ptr<void> (*create)();
  void (*copy)(const void* from, void* to);
  std::string (*save)(const void* object);
  void (*load)(std::string_view saved, void* object);
};

template <class T>
inline constexpr ObjectType kObjectType = {
    T::kName, []() -> std::shared_ptr<void> { return std::make_shared<T>(); },
    [](const void* from, void* to) { *static_cast<T*>(to) = *static_cast<const T*>(from); },
    [](const void* object) -> std::string { return static_cast<const T*>(object)->Save(); },
    [](std::string_view saved, void* object) { static_cast<T*>(object)->Load(saved); }};

}  // namespace doppio::internal
