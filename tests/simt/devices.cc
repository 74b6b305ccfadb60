// CUDA's calls for devices, contexts and errors. As from CUDA 12 on, cudaSetDevice makes a device's
// primary context at once. The other calls in this file make none.
#include "doppio/tests/simt/devices.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <map>
#include <string_view>

struct CUctx_st {
  int device;
  bool made;
};

namespace doppio::simt {
namespace {

std::array<CUctx_st, kDevices> primary_contexts = {{{0}, {1}}};
thread_local CUcontext current_context = nullptr;

CUresult GetCurrentContext(CUcontext* context) {
  *context = current_context;
  return CUDA_SUCCESS;
}

CUresult SetCurrentContext(CUcontext context) {
  current_context = context;
  return CUDA_SUCCESS;
}

CUresult GetPrimaryContextState(CUdevice device, unsigned* flags, int* active) {
  const auto lock = Lock();
  if (device < 0 || device >= kDevices) return CUDA_ERROR_INVALID_DEVICE;
  *flags = 0;
  *active = primary_contexts[device].made ? 1 : 0;
  return CUDA_SUCCESS;
}

}  // namespace

std::unique_lock<std::recursive_mutex> Lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int CurrentDevice() {
  if (current_context == nullptr) cudaSetDevice(0);
  return current_context->device;
}

std::unique_lock<std::recursive_mutex> LockWithContext() {
  CurrentDevice();
  return Lock();
}

Counters& Counted() {
  static Counters counters = {};
  return counters;
}

}  // namespace doppio::simt

using namespace doppio::simt;

Counters DoppioCudaEmulatorCounters() {
  const auto lock = Lock();
  return Counted();
}

// Finds a call by its name, or returns null. With these a test plays the application that shares
// the GPUs with doppio.
extern "C" [[gnu::visibility("default")]] void* DoppioCudaEmulatorFind(const char* name) {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  const std::map<std::string_view, void*> calls = {
      {"cuCtxGetCurrent", address(GetCurrentContext)},
      {"cuCtxSetCurrent", address(SetCurrentContext)},
      {"cuDevicePrimaryCtxGetState", address(GetPrimaryContextState)},
      {"cudaSetDevice", address(cudaSetDevice)},
      {"cudaStreamBeginCapture", address(cudaStreamBeginCapture)},
      {"cudaStreamCreateWithFlags", address(cudaStreamCreateWithFlags)},
      {"cudaStreamEndCapture", address(cudaStreamEndCapture)}};
  const auto found = calls.find(name);
  return found != calls.end() ? found->second : nullptr;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = DoppioCudaEmulatorFind(name);
  if (result != nullptr) {
    *result =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorStreamCaptureUnsupported:
      return "not permitted during a capture";
    case cudaErrorStreamCaptureImplicit:
      return "the legacy stream was used during a capture";
    case cudaErrorStreamCaptureInvalidated:
      return "an earlier error has invalidated the capture";
    default:
      return "refused by the emulator";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_context != nullptr ? current_context->device : 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  const auto lock = Lock();
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  current_context = &primary_contexts[device];
  current_context->made = true;
  return cudaSuccess;
}

// Few multiprocessors, so that the tests exercise grid-stride loops.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::string_view("emulated GPU").copy(properties->name, sizeof(properties->name));
  properties->multiProcessorCount = 2;
  properties->major = 7;
  properties->memoryPoolsSupported = 1;
  return cudaSuccess;
}
