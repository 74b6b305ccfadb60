// What the plugin's parts need around MPI's calls.
#pragma once

#include <mpi.h>

namespace doppio::mpi {

// Throws Error for a status other than success.
void Check(int status);

// Also lets MPI move data, which it does only inside a call.
bool IsComplete(MPI_Request& request);

// All ranks of the job, in a communicator whose messages match no other's. All make it together.
struct World {
  World();

  MPI_Comm comm;
  int rank = 0;
  int size = 0;
};

}  // namespace doppio::mpi
