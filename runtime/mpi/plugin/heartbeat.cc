#include "doppio/runtime/mpi/plugin/heartbeat.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <thread>

#include "doppio/runtime/mpi/environment.h"

namespace doppio::mpi {
namespace {

using namespace std::chrono_literals;

constexpr char kTimeoutVariable[] = "DOPPIO_MPI_HEARTBEAT_TIMEOUT";
constexpr double kDefaultTimeoutSeconds = 60;
constexpr int kBeatsInTimeout = 30;

void PrintLine(std::string_view text) {
  std::fputs(fmt::format("doppio: {}\n", text).c_str(), stderr);
}

}  // namespace

void EndProcess(std::string_view reason) {
  PrintLine(fmt::format("error: {}", reason));
  kill(getpid(), SIGTERM);
  std::this_thread::sleep_for(5s);
  std::_Exit(EXIT_FAILURE);
}

Heartbeat::Heartbeat() {
  struct Introduction {
    char host[MPI_MAX_PROCESSOR_NAME];
    double timeout;  // NaN if it is not set.
    int thread_level;
    State state;
  };
  std::vector<Introduction> all(world_.size);
  Introduction& own = all[world_.rank];
  int length = 0;
  Check(MPI_Get_processor_name(own.host, &length));
  own.timeout = internal::SecondsInEnvironment(kTimeoutVariable).value_or(NAN);
  Check(MPI_Query_thread(&own.thread_level));
  own.state = OwnState();
  Check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data(), sizeof(Introduction), MPI_BYTE,
                      world_.comm));

  double timeout = NAN;
  bool several_hosts = false;
  bool possible = true;  // The application may be inside MPI at any beat.
  for (const Introduction& other : all) {
    peers_.push_back({other.host, &other == &own ? kStopped : other.state});
    timeout = std::fmin(timeout, other.timeout);
    several_hosts |= peers_.back().host != own.host;
    possible &= other.thread_level == MPI_THREAD_MULTIPLE;
  }
  // One host has no link to lose, so there a silent rank is one that someone has stopped.
  if (std::isnan(timeout)) timeout = several_hosts && possible ? kDefaultTimeoutSeconds : HUGE_VAL;
  interval_ = std::chrono::duration<double>(timeout / kBeatsInTimeout);
  Require(possible || !enabled(), "{} needs MPI to be started with MPI_THREAD_MULTIPLE",
          kTimeoutVariable);
}

bool Heartbeat::enabled() const { return std::isfinite(interval_.count()); }

void Heartbeat::Poll() {
  const auto now = std::chrono::steady_clock::now();
  if (!enabled() || now - last_poll_ < 10ms) return;
  last_poll_ = now;
  Receive();
  if (now - last_beat_ < interval_) return;
  last_beat_ = now;
  if (!stopped_) Send(OwnState());
  CountMissedBeats();
}

void Heartbeat::Stop() {
  if (!enabled()) return;
  stopped_ = true;
  Send(kStopped);
  while (std::ranges::count(peers_, kStopped, &Peer::state) < world_.size) {
    std::this_thread::sleep_for(1ms);
    Poll();
  }
}

// A breakpoint stops this thread too, so the others have to know of the debugger beforehand.
Heartbeat::State Heartbeat::OwnState() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("TracerPid:") && line != "TracerPid:\t0") return kDebugged;
  }
  return kRunning;
}

void Heartbeat::Send(State state) const {
  for (int rank = 0; rank < world_.size; ++rank) {
    if (rank == world_.rank) continue;
    MPI_Request request;
    Check(MPI_Isend(nullptr, 0, MPI_BYTE, rank, state, world_.comm, &request));
    Check(MPI_Request_free(&request));
  }
}

void Heartbeat::Receive() {
  while (true) {
    int arrived = 0;
    MPI_Status status;
    Check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world_.comm, &arrived, &status));
    if (arrived == 0) return;
    Check(MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, world_.comm,
                   MPI_STATUS_IGNORE));
    peers_[status.MPI_SOURCE].state = static_cast<State>(status.MPI_TAG);
    peers_[status.MPI_SOURCE].missed = 0;
  }
}

void Heartbeat::CountMissedBeats() {
  int most = 0;
  for (Peer& peer : peers_) {
    if (peer.state == kRunning) most = std::max(most, ++peer.missed);
  }
  // The warning names the rank even if the launcher ends the job first.
  if (most == kBeatsInTimeout / 2) PrintLine(fmt::format("warning: {}", Silence(most)));
  if (most == kBeatsInTimeout)
    EndProcess(
        fmt::format("{}, so the job ends; {} sets that time", Silence(most), kTimeoutVariable));
}

std::string Heartbeat::Silence(int missed) const {
  const auto name = [&](int rank) { return fmt::format("rank {} on {}", rank, peers_[rank].host); };
  std::string silent;
  int count = 0;
  for (int rank = 0; rank < world_.size; ++rank) {
    // Ranks that were cut off together had not sent their last beats together.
    if (peers_[rank].missed >= missed - 2) silent += (count++ > 0 ? ", " : "") + name(rank);
  }
  const double seconds = missed * interval_.count();
  if (count > 1 && count == world_.size - 1)
    return fmt::format("{} has heard no other rank for {:g} s", name(world_.rank), seconds);
  return fmt::format("{} {} been silent for {:g} s", silent, count > 1 ? "have" : "has", seconds);
}

}  // namespace doppio::mpi
