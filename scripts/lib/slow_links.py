"""Makes the slow links of scripts/hosts. It does what tc's netem does, which some kernels lack.

Each host gets two TAP devices, end<HOST> and link<HOST>. A process in the background copies
frames between them, and holds back those that leave the host.
"""

import argparse
import contextlib
import fcntl
import heapq
import os
import select
import struct
import time

# From linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x1, 0x2


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
    # TCP then hands over up to 64 KiB at once, as it does to a network card.
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    return tap


def relay(link_of_end: dict[int, int], delay: float, bytes_per_second: float) -> None:
    other = link_of_end | {link: end for end, link in link_of_end.items()}
    busy_until = dict.fromkeys(link_of_end, 0.0)
    frames: list[tuple[float, int, bytes]] = []  # When each is due, and where.
    while True:
        timeout = max(frames[0][0] - time.monotonic(), 0) if frames else None
        for tap in select.select(list(other), [], [], timeout)[0]:
            frame, due = os.read(tap, 1 << 17), time.monotonic()
            if tap in link_of_end:
                busy_until[tap] = max(busy_until[tap], due) + len(frame) / bytes_per_second
                due = busy_until[tap] + delay
            heapq.heappush(frames, (due, other[tap], frame))
        while frames and frames[0][0] <= time.monotonic():
            _, tap, frame = heapq.heappop(frames)
            with contextlib.suppress(OSError):  # A device that is down drops it.
                os.write(tap, frame)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("milliseconds", type=float)
    parser.add_argument("megabits", type=float)
    parser.add_argument("hosts", nargs="+")
    args = parser.parse_args()
    if not (args.milliseconds >= 0 and args.megabits > 0):
        parser.error("the delay must be at least 0, and the rate more than 0")
    try:
        taps = {open_tap(f"end{host}"): open_tap(f"link{host}") for host in args.hosts}
    except OSError as error:
        parser.exit(1, f"cannot make a TAP device: {error}\n")
    if os.fork() == 0:
        relay(taps, args.milliseconds / 1e3, args.megabits * 1e6 / 8)


if __name__ == "__main__":
    main()
