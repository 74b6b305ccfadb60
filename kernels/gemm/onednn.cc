// All calls of oneDNN.
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "doppio/kernels/gemm/config.h"

namespace doppio::ops {

// oneDNN's own threads are OpenMP's, which wait for each other, so it gets none.
bool OneDnnSgemm(const UnpackedGemmArgs& args, bool accumulate) {
  const auto& [m, k, n, a, b, c, c_stride] = args;
  const int host_threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status = dnnl_sgemm(
      a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1, a.first.as<float>(),
      a.stride(), b.first.as<float>(), b.stride(), accumulate ? 1 : 0, c, c_stride);
  omp_set_num_threads(host_threads);
  return status == dnnl_success;
}

}  // namespace doppio::ops
