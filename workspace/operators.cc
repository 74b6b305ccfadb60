#include "doppio/workspace/operators.h"

#include <dlfcn.h>

#include <filesystem>

#include "doppio/base/files.h"
#include "doppio/base/plugin.h"
#include "doppio/base/safepoint.h"
#include "doppio/operators/family.h"
#include "doppio/workspace/registry.h"
#include "doppio/workspace/stylizer_op.h"

namespace doppio {

using internal::GlobalRegistry;

// Never destroyed, since the application's static destructors may still run nets.
internal::Registry& internal::GlobalRegistry() {
  const LibraryCall call;
  static auto* const registry = new Registry([] {
    std::vector<OpEntry> entries;
    ops::AddBuiltinOperators(entries);
    for (const auto family :
         {FileOps(), InputOps(), ControlOps(), BlockOps(), LoopOps(), TapeOps(), QueueOps(),
          CounterOps(), IndexOps(), RecurrentOps(), CollectiveOps(), StylizerOps()})
      entries.insert(entries.end(), family.begin(), family.end());
    return entries;
  }());
  return *registry;
}

void internal::RegisterEntry(const OpEntry& entry) {
  Require(!IsOperator(entry.name), "an operator '{}' is already registered", entry.name);
  GlobalRegistry().Add({&entry, 1});
}

void LoadOperators(const std::string& path) {
  // Loading libdoppio.so now would register the schema twice, and protobuf aborts on that.
  constexpr std::string_view kVersion = DOPPIO_VERSION;
  const std::string shared =
      fmt::format("libdoppio.so.{}", kVersion.substr(0, kVersion.rfind('.')));
  Require(dlopen(shared.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr ||
              internal::ReadFile(path).find(shared) == std::string::npos,
          "{} is linked to libdoppio.so; link it to doppio::plugin instead", path);
  const std::string file = std::filesystem::absolute(path);
  constexpr const char* kWhat = "library of operators";
  const auto* entries = internal::EnterPlugin<const std::span<const internal::OpEntry>>(
      file, "DoppioOperators", kWhat);
  const auto use_threads = reinterpret_cast<void (*)(internal::LoopRunner)>(
      internal::PluginSymbol(file, "DoppioUseThreads", kWhat));
  Require(use_threads != nullptr, "{} was built for another release of doppio; build it again",
          path);
  use_threads(internal::run_loop);
  GlobalRegistry().Add(*entries);
}

bool IsOperator(std::string_view name) { return GlobalRegistry().Has(name); }

std::vector<std::string> ListOperators() {
  const std::vector<std::string_view> names = GlobalRegistry().Names();
  return {names.begin(), names.end()};
}

std::string DescribeOperator(std::string_view name) {
  return internal::ReferencePage(GlobalRegistry().Find(name));
}

}  // namespace doppio
