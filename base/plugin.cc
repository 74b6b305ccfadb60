#include "doppio/base/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>

namespace doppio::internal {
namespace {

std::filesystem::path OwnFolder() {
  static constexpr char kInThisObject = 0;
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(&kInThisObject, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool shared = map != nullptr && *map->l_name != 0;
  std::error_code ignored;
  return std::filesystem::canonical(shared ? map->l_name : "/proc/self/exe", ignored).parent_path();
}

}  // namespace

std::string FindPlugin(const char* file, const char* variable) {
  const char* given = secure_getenv(variable);
  if (given != nullptr && *given != 0) return given;
  const std::filesystem::path own = OwnFolder();
  for (const std::filesystem::path& folder : {own, own / "lib", own.parent_path() / "lib"}) {
    std::error_code ignored;
    if (folder.is_absolute() && std::filesystem::exists(folder / file, ignored))
      return folder / file;
  }
  return file;
}

// Declared in workspace/operators.h. It is here so that a plugin links nothing else for it.
bool IsThisVersion(const char* version) { return version == std::string_view(DOPPIO_VERSION); }

void* PluginSymbol(const std::string& path, const char* symbol, const char* what) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail("the {} cannot be loaded ({})", what, dlerror());
  return dlsym(library, symbol);
}

}  // namespace doppio::internal
