// Ends the job when a rank is out of reach. MPI itself would wait for it and say nothing.
//
// Each rank sends every other an empty message now and then, whatever its nets are doing. So a rank
// that pauses or waits is heard, and the one that is silent is the one to name.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "doppio/runtime/mpi/plugin/calls.h"

namespace doppio::mpi {

// Prints the reason and does to this process what a launcher would, which may be out of reach too:
// SIGTERM, and a few seconds for a handler to save what there is.
[[noreturn]] void EndProcess(std::string_view reason);

class Heartbeat {
 public:
  // All ranks make it together. They keep to the shortest DOPPIO_MPI_HEARTBEAT_TIMEOUT among them.
  Heartbeat();

  bool enabled() const;
  // Sends and counts the beats. While it is enabled, call this many times a second.
  void Poll();
  // Returns when all ranks have stopped, and no beat is on its way.
  void Stop();

 private:
  // A message's tag.
  enum State : int { kRunning, kDebugged, kStopped };

  struct Peer {
    std::string host;
    State state = kRunning;
    // Own beats since its last. Unlike a clock, they stand still while this process is suspended.
    int missed = 0;
  };

  static State OwnState();
  void Send(State state) const;
  void Receive();
  void CountMissedBeats();
  std::string Silence(int missed) const;

  const World world_;
  std::vector<Peer> peers_;  // By rank. This rank's own is never waited for.
  std::chrono::duration<double> interval_;
  std::chrono::steady_clock::time_point last_beat_;
  std::chrono::steady_clock::time_point last_poll_;
  bool stopped_ = false;
};

}  // namespace doppio::mpi
