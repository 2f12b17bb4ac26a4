//===- Access.h - Checked and counted memory accesses -----------*- C++ -*-===//

#ifndef RADDLE_SIM_MACHINE_ACCESS_H
#define RADDLE_SIM_MACHINE_ACCESS_H

#include "machine/Cluster.h"

namespace raddle::sim {

/// One warp-level request: each lane touches `bytes` at its own address.
struct Access {
  Space space;
  uint32_t bytes;
  bool isStore = false;
  /// Atomic or volatile.
  bool isStrong = false;
  /// Call arguments live on the stack here, but in registers on hardware.
  bool isCounted = true;
  /// Strong only for its own block or cluster.
  bool hasNarrowScope = false;
  /// Of each register of an `st`.
  uint8_t elementBytes = 0;
};

struct Places {
  Lanes<std::byte *> host;
  Mask shared = 0;
  Mask global = 0;
  /// The shared lanes that reach into another block.
  Mask remote = 0;
  /// False if the launch writes none of the global lanes' memory.
  bool mayBeWritten = false;
};

/// An address operand.
struct Address {
  Lanes<uint64_t> operator()(const Warp &warp) const {
    Lanes<uint64_t> addresses = warp.readBits(base);
    uint64_t mask = lowBits(base.isWide ? 64 : 32);
    for (uint64_t &address : addresses)
      address = (address + offset) & mask;
    return addresses;
  }
  uint64_t operator()(const Warp &warp, uint32_t lane) const {
    return (warp.readLane(base, lane) + offset) &
           lowBits(base.isWide ? 64 : 32);
  }

  Operand base;
  uint64_t offset = 0;
};

/// Checks bounds and alignment, and counts the request.
Places locate(Warp &warp, const Access &access,
              const Lanes<uint64_t> &addresses, Mask lanes);

/// Checks one thread's range, and counts nothing.
std::byte *locateRange(Warp &warp, uint32_t lane, const Access &access,
                       uint64_t address, uint32_t alignment);

void countGlobal(Warp &warp, bool isStore, uint64_t bytes, uint64_t sectors);
uint32_t countSectors(const Lanes<uint64_t> &addresses, Mask lanes);
/// For the floor. Each lane stays within one sector.
void noteUsage(Warp &warp, Usage::Kind kind, const Lanes<uint64_t> &addresses,
               Mask lanes);
void noteUsage(Warp &warp, Usage::Kind kind, uint64_t address, uint64_t bytes);

/// Calls `body` with the size as a constant, so that its copies are inlined.
template <typename Body>
void withConstantSize(uint32_t bytes, const Body &body) {
  switch (bytes) {
  case 1:
    return body(std::integral_constant<uint32_t, 1>());
  case 2:
    return body(std::integral_constant<uint32_t, 2>());
  case 4:
    return body(std::integral_constant<uint32_t, 4>());
  case 8:
    return body(std::integral_constant<uint32_t, 8>());
  case 16:
    return body(std::integral_constant<uint32_t, 16>());
  case 32:
    return body(std::integral_constant<uint32_t, 32>());
  case 64:
    return body(std::integral_constant<uint32_t, 64>());
  default:
    return body(bytes);
  }
}

/// For the race checkers; `load` and `store` do this themselves.
void noteSharedAccess(Warp &warp, const Access &access, const Places &places);

/// `data` holds each lane's bytes, back to back.
void load(Warp &warp, const Access &access, const Lanes<uint64_t> &addresses,
          Mask lanes, std::byte *data);
void store(Warp &warp, const Access &access, const Lanes<uint64_t> &addresses,
           Mask lanes, const std::byte *data);

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_ACCESS_H
