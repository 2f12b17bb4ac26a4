// Predicated accesses as inline PTX. LLVM has no predicated load or store: it
// turns a masked one into a branch for each element.

#include "MemoryAccess.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Dialect/Ops.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr StringLiteral kSharedSymbol = "__raddle_shared";
/// A swizzle of 128 bytes repeats after this many.
constexpr unsigned kSharedAlignment = 1024;

namespace {
/// How a loaded or stored value lies in registers. PTX has none of 8 bits.
struct Registers {
  explicit Registers(Type type)
      : type(type), bits(getElementTypeOrSelf(type).getIntOrFloatBitWidth()),
        each(IntegerType::get(type.getContext(), std::max(bits, 16U))) {
    if (auto vector = dyn_cast<VectorType>(type))
      count = vector.getNumElements();
  }

  std::string getSuffix() const {
    return (count > 1 ? ".v" + std::to_string(count) : "") + ".b" +
           std::to_string(bits);
  }

  std::string getList(ArrayRef<std::string> names) const {
    return count > 1 ? "{" + llvm::join(names, ", ") + "}" : names[0];
  }

  SmallVector<Value> split(InlinePTX &ptx, Value value) const {
    if (bits == 8)
      return {LLVM::ZExtOp::create(ptx.builder, each, value)};
    if (!isa<VectorType>(type))
      return {value};
    SmallVector<Value> words;
    for (int64_t i = 0; i < count; ++i)
      words.push_back(LLVM::ExtractElementOp::create(ptx.builder, value,
                                                     ptx.getConstant(each, i)));
    return words;
  }

  Value join(InlinePTX &ptx, ArrayRef<Value> words) const {
    if (bits == 8)
      return LLVM::TruncOp::create(ptx.builder, type, words[0]);
    if (!isa<VectorType>(type))
      return words[0];
    Value value = LLVM::PoisonOp::create(ptx.builder, type);
    for (auto [i, word] : llvm::enumerate(words))
      value = LLVM::InsertElementOp::create(ptx.builder, value, word,
                                            ptx.getConstant(each, i));
    return value;
  }

  Type type;
  unsigned bits;
  Type each;
  int64_t count = 1;
};
} // namespace

static bool isPoison(Value value) {
  return isa_and_nonnull<LLVM::PoisonOp, LLVM::UndefOp, ub::PoisonOp>(
      value.getDefiningOp());
}

static void lower(LoadOp op) {
  Registers registers(op.getType());
  if (matchPattern(op.getCondition(), m_Zero())) {
    op.replaceAllUsesWith(op.getFill());
    return;
  }

  InlinePTX ptx(op);
  SmallVector<std::string> names;
  for (int64_t i = 0; i < registers.count; ++i)
    names.push_back(ptx.addResult(registers.each));
  std::string address = ptx.addAddress(op.getPointer(), op.getOffset());
  std::string guard = ptx.addGuard(op.getCondition());
  if (!guard.empty() && !isPoison(op.getFill()))
    for (auto [i, word] : llvm::enumerate(registers.split(ptx, op.getFill())))
      ptx.tie(i, word);
  SmallVector<Value> words = ptx.emit(llvm::formatv(
      "{0}ld.global{1}{2} {3}, {4}", guard, op.getReadOnly() ? ".nc" : "",
      registers.getSuffix(), registers.getList(names), address));
  op.replaceAllUsesWith(registers.join(ptx, words));
}

static void lower(StoreOp op) {
  Registers registers(op.getValue().getType());
  if (matchPattern(op.getCondition(), m_Zero()))
    return;

  InlinePTX ptx(op);
  std::string address = ptx.addAddress(op.getPointer(), op.getOffset());
  SmallVector<std::string> names;
  for (Value word : registers.split(ptx, op.getValue()))
    names.push_back(ptx.add(word));
  std::string guard = ptx.addGuard(op.getCondition());
  ptx.emit(llvm::formatv("{0}st.global{1} {2}, {3}", guard,
                         registers.getSuffix(), address,
                         registers.getList(names)));
}

static void lower(CopyAsyncOp op) {
  int64_t bytes = op.getBytes();

  InlinePTX ptx(op);
  std::string dest = ptx.addAddress(op.getDest(), op.getDestOffset());
  std::string source = ptx.addAddress(op.getSource(), op.getSourceOffset());
  std::string sourceSize;
  if (!matchPattern(op.getCondition(), m_One())) {
    Type i32 = ptx.builder.getI32Type();
    Value all = ptx.getConstant(i32, bytes), none = ptx.getConstant(i32, 0);
    sourceSize = ", " + ptx.add(LLVM::SelectOp::create(
                            ptx.builder, op.getCondition(), all, none));
  }
  // Only a copy of 16 bytes may bypass the L1 cache.
  ptx.emit(llvm::formatv("cp.async.{0}.shared.global {1}, {2}, {3}{4}",
                         bytes == 16 ? "cg" : "ca", dest, source, bytes,
                         sourceSize));
}

/// An external array of no size is how PTX names dynamic shared memory.
static LLVM::GlobalOp declareSharedMemory(gpu::GPUModuleOp module,
                                          const Twine &name, uint64_t bytes,
                                          uint64_t alignment) {
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  return LLVM::GlobalOp::create(
      builder, module.getLoc(),
      LLVM::LLVMArrayType::get(builder.getI8Type(), bytes),
      /*isConstant=*/false,
      bytes == 0 ? LLVM::Linkage::External : LLVM::Linkage::Internal,
      name.str(), Attribute(), alignment, InlinePTX::kSharedSpace);
}

void raddle::lowerMemoryAccesses(gpu::GPUModuleOp module) {
  LLVM::GlobalOp shared;
  unsigned count = 0;
  module.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<LoadOp, StoreOp, CopyAsyncOp>([](auto access) {
          lower(access);
          access.erase();
        })
        .Case([&](SharedVariableOp own) {
          IRRewriter(own).replaceOpWithNewOp<LLVM::AddressOfOp>(
              own, declareSharedMemory(module, kSharedSymbol + Twine(count++),
                                       own.getBytes(), own.getAlignment()));
        })
        .Case([&](SharedBaseOp base) {
          if (!shared)
            shared =
                declareSharedMemory(module, kSharedSymbol, 0, kSharedAlignment);
          IRRewriter(base).replaceOpWithNewOp<LLVM::AddressOfOp>(base, shared);
        });
  });
}
