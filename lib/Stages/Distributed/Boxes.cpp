// The boxes that TMA moves for a block's roles, and their tensor maps.

#include "Roles.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/Core/Builder/InlinePTX.h"

using namespace mlir;
using namespace mlir::raddle;

static Value getBuffer(CopyBoxOp op) { return op.getSource(); }
static Value getBuffer(WriteBoxOp op) { return op.getDest(); }

static SharedLayout getBoxLayout(ShapedType tile, unsigned inner) {
  return SharedLayout::swizzled(tile.getShape(),
                                getStorageBytes(tile.getElementType()), inner);
}
static SharedLayout getBoxLayout(CopyBoxOp op) {
  return getBoxLayout(op.getDest().getType(), op.getInner());
}
static SharedLayout getBoxLayout(WriteBoxOp op) {
  return getBoxLayout(op.getTile().getType(), op.getInner());
}

/// A box is one panel of the tile, or this block's share of a panel's lines.
template <typename BoxOp>
static SmallVector<int64_t> getBox(BoxOp op, int64_t cluster) {
  SharedLayout layout = getBoxLayout(op);
  SmallVector<int64_t> box(op.getOrigin().size(), 1);
  box.front() = layout.getPitch(op.getInner()) / layout.elementBytes;
  box[op.getAcross()] = layout.shape.getSizes()[1 - op.getInner()];
  if constexpr (std::is_same_v<BoxOp, CopyBoxOp>)
    box[op.getAcross()] /= op.getMulticast() ? cluster : 1;
  return box;
}

/// Only what tensor cores read may be rounded on its way.
static bool roundsToTF32(CopyBoxOp op) {
  Value buffers = op.getDest().getDefiningOp<SlotOp>().getBuffers();
  return getElementTypeOrSelf(buffers).isF32() &&
         llvm::any_of(buffers.getUsers(), [](Operation *slot) {
           return llvm::any_of(slot->getUsers(), llvm::IsaPred<MmaOp>);
         });
}

template <typename BoxOp>
Value Roles::getMap(BoxOp op) {
  bool rounds = false;
  DenseI64ArrayAttr windows;
  if constexpr (std::is_same_v<BoxOp, CopyBoxOp>) {
    rounds = roundsToTF32(op);
    windows = op.getWindowsAttr();
  }
  auto map =
      TensorMapOp::create(thread.host, getTensorMapType(b.getContext()),
                          thread.getBase(getBuffer(op)), op.getOffset(),
                          op.getSizes(), op.getStrides(), getBox(op, cluster),
                          getBoxLayout(op).elementBytes, rounds, windows);
  auto *same = llvm::find_if(maps, [&](TensorMapOp other) {
    return llvm::equal(other->getOperands(), map->getOperands()) &&
           other.getProperties() == map.getProperties();
  });
  if (same == maps.end())
    maps.push_back(map);
  else
    std::exchange(map, *same).erase();
  return MapAddressOp::create(b, b.getType<LLVM::LLVMPointerType>(), map);
}

void Roles::prefetchMaps(SpecializeOp op) {
  auto prefetch = [&](auto box) {
    size_t known = maps.size();
    Value map = getMap(box);
    if (maps.size() == known)
      return;
    InlinePTX ptx(b);
    ptx.emit("prefetch.tensormap " + ptx.addAddress(map, 0));
  };
  op.walk([&](CopyBoxOp box) { prefetch(box); });
  op.walk([&](WriteBoxOp box) { prefetch(box); });
}

template <typename BoxOp>
void Roles::forEachBox(BoxOp op, const SharedTile &tile, ArrayRef<Poly> origin,
                       MoveFn move) {
  unsigned inner = op.getInner();
  const SharedLayout &layout = tile.layout;
  SmallVector<int64_t> box = getBox(op, cluster);
  int64_t lines = box[op.getAcross()];
  Value map = getMap(op);
  Poly firstLine =
      lines == layout.shape.getSizes()[1 - inner] ? 0 : rank * lines;
  SmallVector<Element> corner(origin.begin(), origin.end());
  corner[op.getAcross()] = origin[op.getAcross()] + firstLine;
  Coordinates at(2);
  for (; at[inner] < layout.shape.getSizes()[inner]; at[inner] += box.front()) {
    corner.front() = origin.front() + at[inner];
    SmallVector<Value> coordinates = thread.toValues(corner);
    for (Value &coordinate : coordinates)
      coordinate = thread.castInteger(coordinate, i32);
    move(map,
         tile.offset + layout.getOffset(at) +
             firstLine * layout.getPitch(inner),
         coordinates);
  }
}

void Roles::copyBox(CopyBoxOp op, const SharedTile &dest, const Poly &slot,
                    ArrayRef<Poly> origin, ArrayRef<Poly> taps) {
  auto offsets = llvm::map_to_vector(taps, [&](const Poly &tap) {
    return thread.castInteger(thread.toValue(tap), b.getI16Type());
  });
  int64_t sharers = op.getMulticast() ? cluster : 1;
  Value full = shared.getPointer(queues[op.getQueue()].getFull(slot));
  Value mask = sharers > 1
                   ? thread.getConstant((1 << sharers) - 1, b.getI16Type())
                   : Value();
  auto copy = [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
    Value to = shared.getPointer(offset);
    // Only the form with a predicate takes the block's own address space.
    if (!role.isLeader) {
      to = LLVM::PtrToIntOp::create(b, i32, to);
      to = LLVM::IntToPtrOp::create(
          b,
          b.getType<LLVM::LLVMPointerType>(
              static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster)),
          to);
    }
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        b, to, map, coordinates, full, offsets, mask, Value(),
        taps.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
        /*isCTAOnly=*/false, nullptr, role.isLeader);
  };
  forEachBox(op, dest, origin, copy);
}

void Roles::allocateBoxBuffers(Region &region) {
  int64_t bytes = 0;
  region.walk([&](WriteBoxOp op) {
    role.boxWrites.push_back(op);
    bytes = std::max(bytes, getBoxLayout(op).getBytes());
  });
  while (role.boxBuffers.size() < std::min<size_t>(role.boxWrites.size(), 2))
    role.boxBuffers.push_back(shared.allocateFresh(bytes, kSwizzleAlignment));
}

/// A buffer is written again only once TMA has read it. The barrier before one
/// store tells all threads that of the other buffer.
void Roles::writeBox(WriteBoxOp op, const Layout &layout,
                     ArrayRef<Value> values, ArrayRef<Poly> origin) {
  size_t number = llvm::find(role.boxWrites, op) - role.boxWrites.begin();
  SharedTile tile{getBoxLayout(op), role.boxBuffers[number % 2]};
  bool followsOther = (number != 0 || role.boxWrites.size() % 2 == 0) &&
                      llvm::all_of(role.boxWrites, [&](WriteBoxOp other) {
                        return other->getBlock() == op->getBlock();
                      });
  if (!followsOther) {
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
    thread.synchronize();
  }
  shared.write(tile, layout, values, /*hasStoreMatrix=*/true);
  fenceAsyncProxy();
  if (role.boxWrites.size() > 1)
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  thread.synchronize();
  forEachBox(op, tile, origin,
             [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
               NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
                   b, map, shared.getPointer(offset), coordinates, Value(),
                   NVVM::TMAStoreMode::TILE, role.isLeader);
             });
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}
