//===- Image.cpp - Finding the PTX in a module image ----------------------===//

#include "driver/Module.h"
#include "support/Error.h"

#include <cstring>
#include <fcntl.h>
#include <lz4.h>
#include <unistd.h>
#include <zstd.h>

namespace raddle::sim {

namespace {

/// What nvcc embeds in a host object.
struct FatBinaryWrapper {
  uint32_t magic;
  uint32_t version;
  const char *fatBinary;
};

struct FatBinaryHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t headerBytes;
  uint64_t entriesBytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t headerBytes;
  uint64_t payloadBytes;
  uint32_t compressedBytes;
  std::array<uint32_t, 2> unused;
  uint32_t sm;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t decompressedBytes;
};

} // namespace

constexpr std::string_view elfMagic = "\177ELF";
constexpr std::string_view fatBinaryMagic = "\x50\xed\x55\xba";
constexpr std::string_view wrapperMagic = "\xb1\x43\x62\x46";
constexpr uint16_t ptxKind = 1;
constexpr uint64_t lz4Flag = 0x2000;
constexpr uint64_t zstdFlag = 0x8000;
constexpr uint64_t maxDecompressedBytes = 256 << 20;

[[noreturn]] static void refuseWithoutPtx(const std::string &what) {
  throw Error(CUDA_ERROR_NO_BINARY_FOR_GPU,
              what + ". The simulator runs only PTX: get it with 'nvcc -ptx', "
                     "with 'nvcc -fatbin -arch=compute_XX', or in MLIR with "
                     "the format 'fatbin' or 'isa'");
}

static void requireInside(uint64_t offset, uint64_t bytes, uint64_t size) {
  if (offset > size || bytes > size - offset)
    throw Error(
        CUDA_ERROR_INVALID_IMAGE,
        concat("the fat binary is cut off or damaged at byte ", offset));
}

template <typename T>
static T readAt(const char *image, uint64_t offset, uint64_t size) {
  requireInside(offset, sizeof(T), size);
  T value;
  std::memcpy(&value, image + offset, sizeof(T));
  return value;
}

/// How many of the first `wanted` bytes at `start` can be read. The kernel
/// refuses to copy a byte into a pipe where reading it here would crash.
static uint64_t countReadable(const char *start, uint64_t wanted) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return wanted;
  uint64_t page = sysconf(_SC_PAGESIZE);
  uint64_t count = 0;
  char byte = 0;
  while (count < wanted && write(ends[1], start + count, 1) == 1 &&
         read(ends[0], &byte, 1) == 1)
    count += page - (reinterpret_cast<uintptr_t>(start + count) % page);
  for (int end : ends)
    close(end);
  return std::min(count, wanted);
}

static std::string decompress(const EntryHeader &entry, const char *payload) {
  uint64_t bytes = entry.decompressedBytes;
  if (bytes > maxDecompressedBytes)
    throw Error(CUDA_ERROR_INVALID_IMAGE,
                concat("the fat binary claims ", bytes,
                       " bytes of PTX; the most is ", maxDecompressedBytes));
  // Left unwritten, so that a false size costs no memory.
  auto text = std::make_unique_for_overwrite<char[]>(bytes);
  uint64_t written = UINT64_MAX;
  if (entry.compressedBytes <=
      std::min(entry.payloadBytes, maxDecompressedBytes)) {
    if (entry.flags & zstdFlag)
      written =
          ZSTD_decompress(text.get(), bytes, payload, entry.compressedBytes);
    else if (entry.flags & lz4Flag)
      written = LZ4_decompress_safe(payload, text.get(),
                                    static_cast<int>(entry.compressedBytes),
                                    static_cast<int>(bytes));
  }
  // Both libraries' error codes are far above any size.
  if (written != bytes)
    throw Error(CUDA_ERROR_INVALID_IMAGE,
                concat("the fat binary's PTX is not ", bytes,
                       " bytes compressed with zstd or LZ4"));
  return {text.get(), strnlen(text.get(), bytes)};
}

static std::string extractFromFatBinary(const char *image, size_t size,
                                        const Chip &chip) {
  // Then only the image says how large it is, and it may be wrong.
  bool isUnsized = size == SIZE_MAX;
  if (isUnsized)
    size = countReadable(image, sizeof(FatBinaryHeader));
  auto header = readAt<FatBinaryHeader>(image, 0, size);
  if (isUnsized)
    size = countReadable(image, header.headerBytes + header.entriesBytes);
  requireInside(header.headerBytes, header.entriesBytes, size);
  size = header.headerBytes + header.entriesBytes;
  std::string best;
  uint32_t bestSm = 0;
  for (uint64_t offset = header.headerBytes; offset < size;) {
    auto entry = readAt<EntryHeader>(image, offset, size);
    requireInside(sizeof(EntryHeader), 0, entry.headerBytes);
    requireInside(offset + entry.headerBytes, entry.payloadBytes, size);
    const char *payload = image + offset + entry.headerBytes;
    offset += entry.headerBytes + entry.payloadBytes;
    if (entry.kind != ptxKind || entry.sm > chip.sm || entry.sm < bestSm)
      continue;
    bool isCompressed =
        entry.compressedBytes != 0 || (entry.flags & (lz4Flag | zstdFlag)) != 0;
    std::string text =
        isCompressed
            ? decompress(entry, payload)
            : std::string(payload, strnlen(payload, entry.payloadBytes));
    bool isForAnotherChip =
        entry.sm != chip.sm &&
        text.find(concat(".target sm_", entry.sm, "a")) != std::string::npos;
    if (!isForAnotherChip) {
      best = std::move(text);
      bestSm = entry.sm;
    }
  }
  if (best.empty())
    refuseWithoutPtx(concat("the fat binary has no PTX for ", chip.name));
  return best;
}

std::string extractPtx(const char *image, size_t size, const Chip &chip) {
  std::string_view start(image, strnlen(image, std::min<size_t>(size, 4)));
  if (start == elfMagic)
    refuseWithoutPtx("the image is a cubin");
  if (start == fatBinaryMagic)
    return extractFromFatBinary(image, size, chip);
  if (start == wrapperMagic && size == SIZE_MAX)
    return extractFromFatBinary(
        readAt<FatBinaryWrapper>(image, 0, size).fatBinary, size, chip);
  return {image, size == SIZE_MAX ? std::strlen(image) : strnlen(image, size)};
}

} // namespace raddle::sim
