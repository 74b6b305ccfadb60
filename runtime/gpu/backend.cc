#include "doppio/runtime/gpu/backend.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>

namespace doppio::internal {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPluginName = "libdoppio_cuda.so";

// Of the program or shared object that holds this code.
fs::path OwnFolder() {
  Dl_info info;
  link_map* map = nullptr;
  dladdr1(kPluginName, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool shared = map != nullptr && *map->l_name != 0;
  std::error_code ignored;
  return fs::canonical(shared ? map->l_name : "/proc/self/exe", ignored).parent_path();
}

// A bare name leaves the search to the dynamic loader.
fs::path PluginPath() {
  const char* given = secure_getenv("DOPPIO_CUDA_PLUGIN");
  if (given != nullptr && *given != 0) return given;
  const fs::path own = OwnFolder();
  for (const fs::path& folder : {own, own / "lib", own.parent_path() / "lib"}) {
    std::error_code ignored;
    if (folder.is_absolute() && fs::exists(folder / kPluginName, ignored)) {
      return folder / kPluginName;
    }
  }
  return kPluginName;
}

// It is never unloaded, since tensors and kernels may outlive anything.
CudaBackend* Load() {
  const fs::path path = PluginPath();
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) Fail("the CUDA plugin cannot be loaded ({})", dlerror());
  const auto entry =
      reinterpret_cast<decltype(&DoppioCudaBackend)>(dlsym(plugin, "DoppioCudaBackend"));
  CudaBackend* backend = entry != nullptr ? entry(DOPPIO_VERSION) : nullptr;
  Require(backend != nullptr, "{} is not the CUDA plugin of doppio {}", path.string(),
          DOPPIO_VERSION);
  return backend;
}

}  // namespace

CudaBackend& Cuda() {
  static CudaBackend* const backend = Load();
  return *backend;
}

}  // namespace doppio::internal
