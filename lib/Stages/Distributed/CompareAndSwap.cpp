#include "CompareAndSwap.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
using enum arith::CmpIPredicate;

/// Where the lock lies in the failure record.
constexpr int64_t kLockOffset = 4;

static Value getGenericAddress(ImplicitLocOpBuilder &b, Value pointer) {
  pointer = b.createOrFold<LLVM::AddrSpaceCastOp>(
      b.getType<LLVM::LLVMPointerType>(), pointer);
  return LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer);
}

static Value swapPair(ImplicitLocOpBuilder &b, Value address, Value expected,
                      Value wanted) {
  InlinePTX ptx(b);
  std::string found = ptx.addResult(b.getI16Type());
  std::string place = ptx.add(address);
  std::string old = ptx.add(expected);
  return ptx.emit(llvm::formatv("atom.relaxed.gpu.cas.b16 {0}, [{1}], {2}, {3}",
                                found, place, old, ptx.add(wanted)))[0];
}

/// Tries until the neighbour stays still, or the byte itself differs.
static Value swapWithNeighbour(ImplicitLocOpBuilder &b, Value address,
                               Value expected, Value wanted) {
  Type i16 = b.getI16Type();
  auto constant = [&](int64_t value, Type type) -> Value {
    return arith::ConstantIntOp::create(b, type, value);
  };
  Value odd = arith::AndIOp::create(b, address, constant(1, b.getI64Type()));
  Value pair = arith::SubIOp::create(b, address, odd);
  Value shift = arith::MulIOp::create(b, arith::TruncIOp::create(b, i16, odd),
                                      constant(8, i16));
  auto place = [&](Value byte) -> Value {
    return arith::ShLIOp::create(b, arith::ExtUIOp::create(b, i16, byte),
                                 shift);
  };
  Value others = arith::ShRUIOp::create(b, constant(-256, i16), shift);

  auto loop = scf::WhileOp::create(b, i16, constant(0, i16), nullptr, nullptr);
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(b, loop.getAfterArguments());
  b.setInsertionPointToStart(loop.getBeforeBody());
  auto getByte = [&](Value both) -> Value {
    return arith::TruncIOp::create(b, b.getI8Type(),
                                   arith::ShRUIOp::create(b, both, shift));
  };
  Value neighbour =
      arith::AndIOp::create(b, loop.getBeforeArguments().front(), others);
  Value guess = arith::OrIOp::create(b, neighbour, place(expected));
  Value found = swapPair(b, pair, guess,
                         arith::OrIOp::create(b, neighbour, place(wanted)));
  Value again = arith::AndIOp::create(
      b, arith::CmpIOp::create(b, ne, found, guess),
      arith::CmpIOp::create(b, eq, getByte(found), expected));
  scf::ConditionOp::create(b, again, found);
  b.setInsertionPointAfter(loop);
  return getByte(loop.getResult(0));
}

static Value swapUnderLock(ImplicitLocOpBuilder &b, Value address,
                           Value expected, Value wanted, Value record) {
  Type i16 = b.getI16Type();
  Value old = arith::ExtUIOp::create(b, i16, expected);
  Value next = arith::ExtUIOp::create(b, i16, wanted);
  InlinePTX ptx(b);
  ptx.addResult(i16);
  for (Value operand : {address, old, next})
    ptx.add(operand);
  std::string lock = ptx.addAddress(record, kLockOffset);
  // The lock is given back in the trip that took it, so no warp waits for
  // lanes of its own.
  Value found = ptx.emit(
      llvm::formatv("{{ .reg .pred has, same; .reg .b32 held; .reg .b16 seen;\n"
                    "again: atom.acquire.gpu.global.cas.b32 held, {0}, 0, 1;\n"
                    "setp.eq.b32 has, held, 0;\n"
                    "@has ld.relaxed.gpu.u8 seen, [$1];\n"
                    "setp.eq.and.b16 same, seen, $2, has;\n"
                    "@same st.relaxed.gpu.u8 [$1], $3;\n"
                    "@has atom.release.gpu.global.exch.b32 held, {0}, 0;\n"
                    "@!has bra again;\n"
                    "mov.b16 $0, seen; }",
                    lock))[0];
  return arith::TruncIOp::create(b, b.getI8Type(), found);
}

/// It depends on the address alone, so all who swap one byte agree on the way.
static Value isUnpaired(ImplicitLocOpBuilder &b, Value address,
                        const ByteGuard &guard) {
  Value isLast = arith::ConstantIntOp::create(b, 0, 1);
  Value isPaired = arith::TruncIOp::create(b, b.getI1Type(), address);
  for (auto [first, last] : guard.extents) {
    isLast = arith::OrIOp::create(b, isLast,
                                  arith::CmpIOp::create(b, eq, address, last));
    Value inside =
        arith::AndIOp::create(b, arith::CmpIOp::create(b, uge, address, first),
                              arith::CmpIOp::create(b, ult, address, last));
    isPaired = arith::OrIOp::create(b, isPaired, inside);
  }
  return arith::CmpIOp::create(b, ugt, isLast, isPaired);
}

Value raddle::compareAndSwap(ImplicitLocOpBuilder &b, Value pointer,
                             Value expected, Value wanted,
                             function_ref<ByteGuard()> getGuard) {
  unsigned bits = expected.getType().getIntOrFloatBitWidth();
  if (bits > 16) {
    Value outcome = LLVM::AtomicCmpXchgOp::create(
        b, pointer, expected, wanted, LLVM::AtomicOrdering::monotonic,
        LLVM::AtomicOrdering::monotonic, "device");
    return LLVM::ExtractValueOp::create(b, outcome, 0);
  }
  Value address = getGenericAddress(b, pointer);
  if (bits == 16)
    return swapPair(b, address, expected, wanted);

  ByteGuard guard = getGuard();
  auto choice =
      scf::IfOp::create(b, expected.getType(), isUnpaired(b, address, guard),
                        /*withElseRegion=*/true);
  OpBuilder::InsertionGuard restore(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(
      b, swapUnderLock(b, address, expected, wanted, guard.record));
  b.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(b, swapWithNeighbour(b, address, expected, wanted));
  return choice.getResult(0);
}
