#include "SumParts.h"

#include "Words.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/Core/Builder/InlinePTX.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr size_t kVectorElements = kMaxAccessBytes / 4;

static Poly getThreadNumber(Thread &thread, const Layout &layout) {
  LinearMap bits = layout.getThreads();
  for (auto [bit, column] : llvm::enumerate(bits.columns))
    column = 1U << bit;
  return thread.mapThreadBits(bits, 0) +
         thread.getGroup(layout) * (int64_t{1} << bits.size());
}

/// Those of each slice in turn.
static SmallVector<Value> orderBySlice(ArrayRef<Fragment> tiles,
                                       const Layout &slice) {
  SmallVector<Value> values;
  for (int64_t start = 0; start < tiles.front().layout->getSizes()[1];
       start += slice.getSizes()[1])
    for (const Fragment &tile : tiles)
      for (int64_t reg = 0; reg < slice.getNumRegisters(); ++reg) {
        Coordinates at = slice.getCoordinates(reg);
        at[1] += start;
        values.push_back(tile.values[tile.layout->findRegister(at)]);
      }
  return values;
}

static Value mapToBlock(Thread &thread, Value pointer, int64_t rank) {
  Type i32 = thread.b.getI32Type();
  Value own = LLVM::PtrToIntOp::create(thread.b, i32, pointer);
  InlinePTX ptx(thread.b);
  std::string remote = ptx.addResult(i32);
  return ptx
      .emit("mapa.shared::cluster.u32 " + remote + ", " + ptx.add(own) + ", " +
            std::to_string(rank))
      .front();
}

SmallVector<Value> raddle::sumParts(Thread &thread, SharedMemory &shared,
                                    ArrayRef<Fragment> tiles,
                                    const Layout &slice, const Poly &share,
                                    int64_t parts) {
  ImplicitLocOpBuilder &b = thread.b;
  SmallVector<Value> values = orderBySlice(tiles, slice);
  // One register of all threads.
  int64_t pitch = 4 * kWarpSize * slice.getNumWarps();
  Poly own = shared.allocateFresh(pitch * std::ssize(values), kMaxAccessBytes) +
             getThreadNumber(thread, slice) * kMaxAccessBytes;
  auto getPointer = [&](const Poly &reg) {
    return shared.getPointer(own + reg * pitch);
  };
  for (size_t reg = 0; reg < values.size(); reg += kVectorElements)
    LLVM::StoreOp::create(
        b, packWords(b, ArrayRef(values).slice(reg, kVectorElements)),
        getPointer(static_cast<int64_t>(reg)), kMaxAccessBytes);
  NVVM::ClusterArriveOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);

  int64_t count = slice.getNumRegisters() * std::ssize(tiles);
  SmallVector<Value> sums(count);
  for (int64_t rank = 0; rank < parts; ++rank) {
    Value remote = mapToBlock(thread, getPointer(share * count), rank);
    for (int64_t reg = 0; reg < count; reg += kVectorElements) {
      InlinePTX ptx(b);
      std::string results =
          ptx.addResults(values.front().getType(), kVectorElements);
      for (auto [sum, term] :
           llvm::zip(llvm::drop_begin(sums, reg),
                     ptx.emit("ld.shared::cluster.v4.b32 " + results + ", [" +
                              ptx.add(remote) + "+" +
                              std::to_string(reg * pitch) + "]")))
        sum = sum ? vector::makeArithReduction(
                        b, b.getLoc(), vector::CombiningKind::ADD, sum, term)
                  : term;
    }
  }
  return sums;
}
