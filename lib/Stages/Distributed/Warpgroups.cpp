#include "Warpgroups.h"

#include "Words.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kInstructionRows = 64;

namespace {
/// Tells `wgmma` where the parts of a swizzled tile lie.
class Descriptors {
public:
  /// `own` is the offset of the warpgroup's part.
  Descriptors(Thread &thread, SharedMemory &shared,
              const WarpgroupOperand &operand, const Poly &own)
      : thread(thread), layout(operand.tile->layout) {
    ImplicitLocOpBuilder &b = thread.b;
    Type i32 = b.getI32Type();
    Value address = LLVM::PtrToIntOp::create(
        b, i32, shared.getPointer(operand.tile->offset + own));
    // In a cluster the address's upper bits name the block.
    start = arith::AndIOp::create(
        b, arith::ShRUIOp::create(b, address, thread.getConstant(4, i32)),
        thread.getConstant(0x3fff, i32));
    int64_t pitch = layout.getPitch(*operand.tile->inner);
    int64_t swizzle = 8 - llvm::Log2_64(pitch);
    upperHalf = swizzle << 30 | 8 * pitch / 16;
  }

  Value get(ArrayRef<int64_t> coordinates) {
    ImplicitLocOpBuilder &b = thread.b;
    Type i32 = b.getI32Type();
    Value lowerHalf = arith::AddIOp::create(
        b, start,
        thread.getConstant(layout.panelBytes / 16 << 16 |
                               layout.getOffset(coordinates) / 16,
                           i32));
    Value halves = joinWords(
        b,
        {lowerHalf, thread.getConstant(static_cast<int32_t>(upperHalf), i32)});
    return LLVM::BitcastOp::create(b, b.getI64Type(), halves);
  }

private:
  Thread &thread;
  SharedLayout layout;
  Value start;
  int64_t upperHalf;
};
} // namespace

void WarpgroupOperand::transpose() {
  ArrayRef<int64_t> sizes = tile->layout.shape.getSizes();
  tile->inner = 1 - *tile->inner;
  tile->layout = SharedLayout::swizzled(
      {sizes[1], sizes[0]}, tile->layout.elementBytes, *tile->inner);
}

/// Passes registers through an instruction, so that none is written after it.
static SmallVector<Value> emitAround(ImplicitLocOpBuilder &b,
                                     const std::string &instruction,
                                     ArrayRef<Value> registers) {
  InlinePTX ptx(b);
  if (!registers.empty())
    ptx.addUpdated(registers);
  return ptx.emit(instruction);
}

SmallVector<Value> raddle::waitForProducts(ImplicitLocOpBuilder &b,
                                           ArrayRef<Value> accs,
                                           int64_t pending, bool followsWork) {
  std::string wait = "wgmma.wait_group.sync.aligned " + std::to_string(pending);
  // ptxas moves a wait to the start of its basic block. So one ends here, at a
  // branch around something harmless that it can neither drop nor predicate.
  if (followsWork)
    wait = "{ .reg .pred flat; .reg .b32 rows; mov.u32 rows, %nctaid.y; "
           "setp.le.u32 flat, rows, 1; @flat bra.uni wait; nanosleep.u32 1; "
           "wait: " +
           wait + "; }";
  return emitAround(b, wait, accs);
}

SmallVector<Value> raddle::startProducts(Thread &thread, SharedMemory &shared,
                                         const Poly &warpgroup,
                                         const WarpgroupOperand &lhs,
                                         const WarpgroupOperand &rhs,
                                         Fragment acc) {
  ImplicitLocOpBuilder &b = thread.b;
  int64_t bytes = getStorageBytes(rhs.type);
  int64_t slice = kInstructionKBytes / bytes;
  ArrayRef<int64_t> right = rhs.tile->layout.shape.getSizes();
  Type accType = acc.values.front().getType();
  std::string name = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4}", right[1], slice,
      accType.isF32() ? "f32" : "s32", getOperandName(lhs.type, lhs.isUnsigned),
      getOperandName(rhs.type, rhs.isUnsigned));
  std::string options = accType.isF32() ? ", 1, 1" : "";
  if (bytes == 2 && lhs.tile)
    options += lhs.tile->inner == 0 ? ", 1" : ", 0";
  if (bytes == 2)
    options += rhs.tile->inner == 1 ? ", 1" : ", 0";

  Descriptors columns(thread, shared, rhs, 0);
  // From one warpgroup's rows to the next's.
  int64_t apart =
      acc.layout->groupDim ? acc.layout->shape.getSizes()[0] : kInstructionRows;
  std::optional<Descriptors> rows;
  if (lhs.tile)
    rows.emplace(thread, shared, lhs,
                 warpgroup * lhs.tile->layout.getOffset({apart, 0}));

  // The first instruction can overwrite a sum of zeros, which then costs none.
  bool startsAtZero = llvm::all_of(acc.values, [](Value value) {
    return matchPattern(value, m_AnyZeroFloat()) ||
           matchPattern(value, m_Zero());
  });
  SmallVector<Value> fenced;
  if (!startsAtZero)
    fenced = acc.values;
  size_t firstWord = fenced.size();
  for (size_t reg = 0; reg < lhs.fragment.values.size(); reg += 4 / bytes)
    fenced.push_back(
        packWords(b, ArrayRef(lhs.fragment.values).slice(reg, 4 / bytes)));
  fenced = emitAround(b, "wgmma.fence.sync.aligned", fenced);
  llvm::copy(ArrayRef(fenced).take_front(firstWord), acc.values.begin());

  // One instruction's registers: four for each 8 columns of its 64 rows.
  std::map<int64_t, SmallVector<int64_t>> byRow;
  for (size_t first = 0; first < acc.values.size(); first += 4)
    if (Coordinates at = acc.layout->getCoordinates(first); at[1] == 0)
      for (int64_t column = 0; column < right[1]; column += 8)
        llvm::append_range(
            byRow[at[0]], llvm::map_range(llvm::seq(4), [&](int64_t next) {
              return acc.layout->findRegister({at[0], column}) + next;
            }));

  for (int64_t k = 0; k < right[0]; k += slice) {
    for (const auto &[row, registers] : byRow) {
      SmallVector<Value> patch = llvm::map_to_vector(
          registers, [&](int64_t reg) { return acc.values[reg]; });
      bool adds = k != 0 || !startsAtZero;
      Value left = rows ? rows->get({row, k}) : Value();
      Value columnsAt = columns.get({k, 0});
      InlinePTX ptx(b);
      std::string operands =
          adds ? ptx.addUpdated(patch) : ptx.addResults(accType, patch.size());
      operands += ", ";
      operands +=
          rows ? ptx.add(left)
               : ptx.addList(ArrayRef(fenced).slice(
                     firstWord + lhs.fragment.layout->findRegister({row, k}) *
                                     bytes / 4,
                     4));
      operands += ", " + ptx.add(columnsAt);
      operands += ", " + ptx.add(thread.getConstant(-adds, b.getI1Type()));
      patch = ptx.emit(llvm::formatv("{0} {1}{2}", name, operands, options));
      for (auto [reg, value] : llvm::zip_equal(registers, patch))
        acc.values[reg] = value;
    }
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  return acc.values;
}
