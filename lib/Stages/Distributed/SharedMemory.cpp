#include "SharedMemory.h"

#include "Words.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;

/// Each tile starts at the first bank.
constexpr int64_t kAlignment = 128;
/// Scratch up to this size gets memory of its own, which saves a barrier.
constexpr int64_t kSmallScratchBytes = 1024;

static int64_t getAlignedBytes(const SharedLayout &layout) {
  return static_cast<int64_t>(llvm::alignTo(layout.getBytes(), kAlignment));
}

SharedMemory::SharedMemory(Thread &thread, int64_t capacity)
    : thread(thread), b(thread.b),
      base(SharedBaseOp::create(b,
                                LLVM::LLVMPointerType::get(b.getContext(), 3))),
      capacity(capacity) {}

void SharedMemory::pinBase() {
  Type i32 = b.getI32Type();
  Value address = LLVM::PtrToIntOp::create(b, i32, base);
  InlinePTX ptx(b);
  std::string pinned = ptx.addResult(i32);
  address = ptx.emit("mov.b32 " + pinned + ", " + ptx.add(address)).front();
  base = LLVM::IntToPtrOp::create(b, base.getType(), address);
}

SharedTile SharedMemory::allocate(const SharedLayout &layout, int64_t slots) {
  // Released memory may still be read, until a barrier.
  if (reserved < size)
    thread.synchronize();
  SharedTile first{layout, reserved};
  reserved += slots * getAlignedBytes(layout);
  size = std::max(size, reserved);
  return first;
}

int64_t SharedMemory::allocateFresh(int64_t bytes, int64_t alignment) {
  auto offset = static_cast<int64_t>(llvm::alignTo(size, alignment));
  size = reserved =
      static_cast<int64_t>(llvm::alignTo(offset + bytes, kAlignment));
  return offset;
}

SharedTile SharedMemory::getSlot(const SharedTile &first, const Poly &slot) {
  return {first.layout, first.offset + slot * getAlignedBytes(first.layout),
          first.inner};
}

/// A register's offset is flipped into the thread's. Where the two share no bit
/// that is an addition, and free.
std::pair<Value, int64_t>
SharedMemory::getAddress(const SharedTile &tile, const Layout &layout,
                         const SharedAccess &access,
                         ArrayRef<int64_t> coordinates) {
  int64_t offset = tile.layout.getOffset(coordinates);
  LinearMap bytes = access.threadOffsets;
  LinearMap panels = bytes;
  for (auto [low, high] : llvm::zip_equal(bytes.columns, panels.columns)) {
    low %= 1U << SharedLayout::kPanelBit;
    high >>= SharedLayout::kPanelBit;
  }
  uint32_t flipped =
      tile.layout.offsets.apply(tile.layout.shape.pack(coordinates).first) &
      bytes.getReachedBits();
  Poly own = thread.mapThreadBits(bytes, flipped) +
             thread.mapThreadBits(panels, 0) * tile.layout.panelBytes;
  if (layout.groupDim) {
    Coordinates next(coordinates.size());
    next[*layout.groupDim] = layout.shape.getSizes()[*layout.groupDim];
    own = own + thread.getGroup(layout) * tile.layout.getOffset(next);
  }
  return {thread.getPointer(base, own + tile.offset.withoutConstant(), 1),
          tile.offset.getConstant() + offset - flipped};
}

Value SharedMemory::getPointer(const SharedTile &tile, const Layout &layout,
                               const SharedAccess &access,
                               ArrayRef<int64_t> coordinates) {
  auto [pointer, immediate] = getAddress(tile, layout, access, coordinates);
  return thread.getPointer(pointer, immediate, 1);
}

/// Calls `visit` with the registers of each instruction.
static void forEachInstruction(const Layout &layout, const SharedAccess &access,
                               function_ref<void(ArrayRef<int64_t>)> visit) {
  for (int64_t first = 0; first < layout.getNumRegisters(); ++first) {
    if (first & access.together.getReachedBits())
      continue;
    SmallVector<int64_t, 16> registers;
    for (uint32_t next = 0; next < 1U << access.together.size(); ++next)
      registers.push_back(first | access.together.apply(next));
    visit(registers);
  }
}

static NVVM::MMALayout getMatrixLayout(const SharedAccess &access) {
  return access.kind == SharedAccess::Matrix ? NVVM::MMALayout::row
                                             : NVVM::MMALayout::col;
}

void SharedMemory::write(const SharedTile &tile, const Layout &layout,
                         ArrayRef<Value> values, bool hasStoreMatrix) {
  // `stmatrix` mirrors `ldmatrix`.
  SharedAccess access =
      SharedAccess::plan(layout, tile.layout, /*isRead=*/hasStoreMatrix);
  thread.ifThen(thread.isFirstCopy(layout), [&] {
    forEachInstruction(layout, access, [&](ArrayRef<int64_t> registers) {
      Value words =
          packWords(b, llvm::map_to_vector(registers, [&](int64_t reg) {
                      return values[reg];
                    }));
      Value pointer =
          getPointer(tile, layout, access, layout.getCoordinates(registers[0]));
      if (access.kind == SharedAccess::Vector)
        LLVM::StoreOp::create(b, words, pointer,
                              registers.size() * tile.layout.elementBytes);
      else
        NVVM::StMatrixOp::create(
            b, pointer, splitWords(b, words), getMatrixLayout(access),
            NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
            NVVM::LdStMatrixEltType::B16);
    });
  });
}

Value SharedMemory::loadMatrices(Value pointer, const SharedAccess &access,
                                 int64_t bytes) {
  int64_t count = bytes / 4;
  Type type = b.getI32Type();
  if (count > 1)
    type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                            SmallVector<Type>(count, type));
  Value matrices = NVVM::LdMatrixOp::create(
      b, type, pointer, count, getMatrixLayout(access),
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
      NVVM::LdStMatrixEltType::B16);
  if (count == 1)
    return matrices;
  SmallVector<Value> words;
  for (int64_t word = 0; word < count; ++word)
    words.push_back(LLVM::ExtractValueOp::create(b, matrices, word));
  return joinWords(b, words);
}

Registers SharedMemory::read(const SharedTile &tile, const Layout &layout,
                             ArrayRef<int64_t> origin, Type type) {
  SharedAccess access =
      SharedAccess::plan(layout, tile.layout, /*isRead=*/true);
  Registers elements(layout.getNumRegisters());
  forEachInstruction(layout, access, [&](ArrayRef<int64_t> registers) {
    Coordinates at = layout.getCoordinates(registers[0]);
    for (auto [coordinate, start] : llvm::zip(at, origin))
      coordinate += start;
    Value pointer = getPointer(tile, layout, access, at);
    int64_t bytes = registers.size() * tile.layout.elementBytes;
    Value words =
        access.kind == SharedAccess::Vector
            ? LLVM::LoadOp::create(b, getWordsType(b.getContext(), bytes),
                                   pointer, bytes)
            : loadMatrices(pointer, access, bytes);
    for (auto [reg, value] :
         llvm::zip_equal(registers, unpackWords(b, words, type)))
      elements[reg] = value;
  });
  return elements;
}

bool SharedMemory::copyAsync(GlobalAccess &source, const SharedTile &tile,
                             const Layout &layout) {
  SharedAccess access =
      SharedAccess::plan(layout, tile.layout, /*isRead=*/false);
  size_t width = 1;
  for (uint32_t bit : access.together.columns)
    if (bit == width)
      width *= 2;
    else
      break;
  SmallVector<GlobalAccess::Vector> parts =
      source.findVectors(width, /*allowRagged=*/false);
  auto getBytes = [&](const GlobalAccess::Vector &part) {
    return part.width * tile.layout.elementBytes;
  };
  if (llvm::any_of(parts, [&](const GlobalAccess::Vector &part) {
        return getBytes(part) < 4;
      }))
    return false;
  thread.ifThen(thread.isFirstCopy(layout), [&] {
    for (const GlobalAccess::Vector &part : parts) {
      auto [from, fromOffset] = source.getAddress(part.first);
      auto [to, toOffset] =
          getAddress(tile, layout, access, layout.getCoordinates(part.first));
      CopyAsyncOp::create(b, getBytes(part), from, fromOffset, to, toOffset,
                          thread.toValue(part.whole));
    }
  });
  return true;
}

std::optional<Registers>
SharedMemory::convertInRounds(const Registers &elements, const Layout &from,
                              const Layout &to) {
  Coordinates sizes = from.getSizes();
  auto dims = llvm::to_vector(llvm::seq<int64_t>(sizes.size()));
  auto *dim = llvm::find_if(dims, [&](int64_t dim) {
    auto endsInRegisters = [&](const Layout &layout) {
      unsigned bits = layout.shape.getCoreBits(dim);
      return layout.groupDim != dim &&
             (sizes[dim] != int64_t{1} << bits ||
              (bits != 0 && layout.registers.getReachedBits() &
                                layout.shape.getBit(dim, bits - 1)));
    };
    return endsInRegisters(from) && endsInRegisters(to);
  });
  if (dim == dims.end())
    return std::nullopt;
  int64_t whole = sizes[*dim];
  sizes[*dim] = std::min(whole / 2, whole & -whole);
  Layout source = from.project(sizes, dims);
  Layout target = to.project(sizes, dims);
  Registers converted(to.getNumRegisters());
  for (int64_t start = 0; start < whole; start += sizes[*dim]) {
    auto findIn = [&](const Layout &layout, Coordinates at) {
      at[*dim] += start;
      return layout.findRegister(at);
    };
    Registers part;
    for (int64_t reg = 0; reg < source.getNumRegisters(); ++reg)
      part.push_back(elements[findIn(from, source.getCoordinates(reg))]);
    for (auto [reg, element] : llvm::enumerate(convert(part, source, target)))
      converted[findIn(to, target.getCoordinates(reg))] = element;
  }
  return converted;
}

Registers SharedMemory::convert(const Registers &elements, const Layout &from,
                                const Layout &to) {
  if (from.getThreads() == to.getThreads() && from.groupDim == to.groupDim) {
    Registers renamed;
    for (int64_t reg = 0; reg < to.getNumRegisters(); ++reg)
      renamed.push_back(elements[from.findRegister(to.getCoordinates(reg))]);
    return renamed;
  }
  SmallVector<Value> values = thread.toValues(elements);
  Type type = values.front().getType();
  SharedLayout layout = SharedLayout::choose(from, to, getStorageBytes(type));
  bool isFresh = layout.getBytes() <= kSmallScratchBytes &&
                 size + getAlignedBytes(layout) <= capacity;
  int64_t offset = isFresh ? size : reserved;
  if (offset + getAlignedBytes(layout) > capacity)
    if (std::optional<Registers> converted =
            convertInRounds(elements, from, to))
      return *converted;
  if (offset < size || thread.isInLoop())
    thread.synchronize();
  size = std::max(size, offset + getAlignedBytes(layout));
  write({layout, offset}, from, values, /*hasStoreMatrix=*/thread.isInRole());
  thread.synchronize();
  return read({layout, offset}, to, {}, type);
}
