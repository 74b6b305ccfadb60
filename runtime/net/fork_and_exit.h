// Internal: stops the world when the process forks or exits. Linking this in is enough.
#pragma once

namespace doppio::internal {

// oneDNN makes static objects as it prepares and first runs a kernel, and exit destroys the newest
// first. So after a run with a new kernel, RenewExitHandler moves the stop ahead of them. Only an
// exit that is not the main thread's needs this.
void NoteNewKernel();
void RenewExitHandler();

}  // namespace doppio::internal
