#include "doppio/python/native/file_policy.h"

#include <atomic>

#include "doppio/python/native/bindings.h"
#include "doppio/runtime/net/net.h"

namespace doppio::python {
namespace {

using internal::FilePolicy;

// A list that only grows, and under the GIL. So nets read it with no lock that a fork could
// inherit.
struct WritablePlace {
  std::string path;
  const WritablePlace* earlier;
};
std::atomic<const WritablePlace*> latest_place = nullptr;

bool AllowsOutside(const std::string& file, FilePolicy::Use use) {
  if (use == FilePolicy::Use::kRead) return true;
  for (const WritablePlace* place = latest_place; place != nullptr; place = place->earlier) {
    if (internal::IsWithin(file, place->path)) return true;
  }
  return false;
}

}  // namespace

void ApplyFilePolicy(Workspace& workspace) {
  FilePolicy& files = internal::EnvironmentOf(workspace).files;
  files.allows_outside = AllowsOutside;
  files.remedy = "workspace.AllowWrites(folder) lets a net with absolute_path: 1 write there";
}

void BindFilePolicy(nb::module_& module) {
  module.def("allow_writes", [](const nb::bytes& path) {
    latest_place = new WritablePlace{TextOf(path), latest_place};
  });
}

}  // namespace doppio::python
