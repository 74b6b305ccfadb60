#include "doppio/runtime/mpi/plugin/calls.h"

#include "doppio/base/error.h"

namespace doppio::mpi {

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(status, text, &length);
  Fail("MPI failed: {}", std::string_view(text, length));
}

bool IsComplete(MPI_Request& request) {
  int complete = 0;
  Check(MPI_Test(&request, &complete, MPI_STATUS_IGNORE));
  return complete != 0;
}

World::World() {
  Check(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
  Check(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  Check(MPI_Comm_rank(comm, &rank));
  Check(MPI_Comm_size(comm, &size));
}

}  // namespace doppio::mpi
