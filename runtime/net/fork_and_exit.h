// Internal: stops the world when the process forks or exits. Linking this in is enough.
#pragma once

namespace doppio::internal {

// Libraries make static objects as they first need them, and exit destroys the newest first. This
// moves the stop ahead of those made so far, for an exit that is not the main thread's.
void RenewExitHandler();

}  // namespace doppio::internal
