//===- Usage.cpp - What a launch asks of the chip, block by block ---------===//

#include "machine/Usage.h"

#include <bit>
#include <utility>

namespace raddle::sim {

/// A buffer that fits in an L1 may be there from an earlier block.
constexpr uint64_t l1Bytes = uint64_t{256} * 1024;
constexpr uint64_t wordBits = 64;

uint64_t BufferUsage::countBytes() const {
  uint64_t sectors = 0;
  for (uint64_t word : touched)
    sectors += std::popcount(word);
  return sectors * sectorBytes;
}

void Usage::note(const AddressMap &memory, Kind kind, uint64_t address,
                 uint64_t count) {
  auto entry = buffers.upper_bound(address);
  if (entry != buffers.begin())
    --entry;
  if (entry == buffers.end() || address - entry->first >= entry->second.size) {
    const Allocation &allocation = *memory.find(address);
    const size_t words = (allocation.bytes / sectorBytes / wordBits) + 2;
    entry = buffers.try_emplace(allocation.address).first;
    entry->second.size = allocation.bytes;
    entry->second.isDeviceMemory = allocation.kind == Allocation::Kind::Device;
    entry->second.touched.resize(words);
    entry->second.cached.resize(words);
  }
  BufferUsage &buffer = entry->second;
  (kind == Kind::Store ? buffer.isWritten : buffer.isRead) = true;
  if (kind == Kind::UncachedLoad)
    fetchedSectors += count;

  uint64_t sector = (address / sectorBytes) - (entry->first / sectorBytes);
  while (count != 0) {
    const uint64_t taken = std::min(count, wordBits - (sector % wordBits));
    const uint64_t bits = lowBits(taken) << (sector % wordBits);
    const size_t word = sector / wordBits;
    buffer.touched[word] |= bits;
    if (kind == Kind::CachedLoad && buffer.size > l1Bytes) {
      if (buffer.cached[word] == 0)
        buffer.cachedWords.push_back(word);
      fetchedSectors += std::popcount(bits & ~buffer.cached[word]);
      buffer.cached[word] |= bits;
    }
    sector += taken;
    count -= taken;
  }
}

void Usage::finishCluster(const Kernel &kernel, uint64_t index,
                          const std::vector<uint64_t> &issued) {
  ClusterUsage total;
  for (size_t at = 0; at < issued.size(); ++at) {
    const Work &work = kernel.work[at];
    const auto count = static_cast<double>(issued[at]);
    total.issue += count * work.issue;
    total.fma += count * work.fma;
    total.special += count * work.special;
    total.tensor += count * work.tensor;
    total.mma += count * work.mma;
    total.flops += count * work.flops;
  }
  clusters.push_back(
      {index, total.issue - earlier.issue, total.fma - earlier.fma,
       total.special - earlier.special, total.tensor - earlier.tensor,
       total.mma - earlier.mma, total.flops - earlier.flops,
       static_cast<double>(std::exchange(fetchedSectors, 0) * sectorBytes)});
  earlier = total;
  for (auto &[address, buffer] : buffers) {
    for (size_t word : buffer.cachedWords)
      buffer.cached[word] = 0;
    buffer.cachedWords.clear();
  }
}

void Usage::add(const Usage &other) {
  clusters.insert(clusters.end(), other.clusters.begin(), other.clusters.end());
  for (const auto &[address, theirs] : other.buffers) {
    BufferUsage &own = buffers.try_emplace(address, theirs).first->second;
    own.isRead |= theirs.isRead;
    own.isWritten |= theirs.isWritten;
    for (size_t word = 0; word < own.touched.size(); ++word)
      own.touched[word] |= theirs.touched[word];
  }
}

} // namespace raddle::sim
