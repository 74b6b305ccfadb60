// A collective, carried out with MPI.
#pragma once

#include <mpi.h>

#include <functional>

#include "doppio/runtime/mpi/group.h"

namespace doppio::mpi {

// Throws Error for a status other than success.
void Check(int status);

// The ranks first make sure that they all mean the same, so where they do not, each gets an Error
// and they stay in step. `idle` is called while the others have yet to come.
void Exchange(internal::Collective& collective, MPI_Comm ranks, const std::function<void()>& idle);

}  // namespace doppio::mpi
