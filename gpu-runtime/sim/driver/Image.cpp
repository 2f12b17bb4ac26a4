//===- Image.cpp - Finding the PTX in a module image ----------------------===//

#include "driver/Module.h"
#include "support/Error.h"

#include <cstring>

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
};

} // namespace

constexpr std::string_view elfMagic = "\177ELF";
constexpr std::string_view fatBinaryMagic = "\x50\xed\x55\xba";
constexpr std::string_view wrapperMagic = "\xb1\x43\x62\x46";
constexpr uint16_t ptxKind = 1;

[[noreturn]] static void refuseWithoutPtx(const std::string &what) {
  throw Error(CUDA_ERROR_NO_BINARY_FOR_GPU,
              what + ". The simulator runs only PTX: get it with 'nvcc -ptx', "
                     "with 'nvcc -fatbin "
                     "--no-compress -arch=compute_XX', or in MLIR with "
                     "'format=isa' ('cubin-format=isa')");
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

static std::string extractFromFatBinary(const char *image, size_t size,
                                        const Chip &chip) {
  auto header = readAt<FatBinaryHeader>(image, 0, size);
  requireInside(header.headerBytes, header.entriesBytes, size);
  size = header.headerBytes + header.entriesBytes;
  std::string best;
  uint32_t bestSm = 0;
  bool hasCompressed = false;
  for (uint64_t offset = header.headerBytes; offset < size;) {
    auto entry = readAt<EntryHeader>(image, offset, size);
    requireInside(sizeof(EntryHeader), 0, entry.headerBytes);
    requireInside(offset + entry.headerBytes, entry.payloadBytes, size);
    const char *payload = image + offset + entry.headerBytes;
    offset += entry.headerBytes + entry.payloadBytes;
    if (entry.kind != ptxKind || entry.sm > chip.sm || entry.sm < bestSm)
      continue;
    hasCompressed |= entry.compressedBytes != 0;
    std::string text(payload, strnlen(payload, entry.payloadBytes));
    bool isForAnotherChip =
        entry.sm != chip.sm &&
        text.find(concat(".target sm_", entry.sm, "a")) != std::string::npos;
    if (entry.compressedBytes == 0 && !isForAnotherChip) {
      best = std::move(text);
      bestSm = entry.sm;
    }
  }
  if (best.empty())
    refuseWithoutPtx(hasCompressed
                         ? "the fat binary's PTX is compressed"
                         : concat("the fat binary has no PTX for ", chip.name));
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
