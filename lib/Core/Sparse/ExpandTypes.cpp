// Upstream's conversion does the same, but leaves each argument's attributes at
// its old position, where they would make another tensor writable.

#include "raddle/Core/Sparse/ExpandTypes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Sparse/Code.h"

using namespace mlir;
using namespace mlir::raddle;
using GetParts = function_ref<SmallVector<Type>(Type)>;

bool raddle::handsValuesOn(Operation *op) {
  return isa<func::FuncOp, func::CallOp, func::ReturnOp, scf::ForOp, scf::IfOp,
             scf::WhileOp, scf::IndexSwitchOp, scf::ExecuteRegionOp,
             scf::YieldOp, scf::ConditionOp, BranchOpInterface>(op);
}

void raddle::eraseAll(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    op->dropAllReferences();
  for (Operation *op : ops)
    op->erase();
}

static SmallVector<Type> expand(TypeRange types, GetParts getParts) {
  SmallVector<Type> result;
  for (Type type : types) {
    SmallVector<Type> parts = getParts(type);
    llvm::append_range(result,
                       parts.empty() ? ArrayRef(type) : ArrayRef(parts));
  }
  return result;
}

static Values split(Operation *user, ValueRange values, GetParts getParts) {
  Code b(user);
  Values result;
  for (Value value : values) {
    if (SmallVector<Type> parts = getParts(value.getType()); parts.empty())
      result.push_back(value);
    else
      llvm::append_range(
          result,
          UnrealizedConversionCastOp::create(b, parts, value).getResults());
  }
  return result;
}

static void join(Code b, ValueRange old, ValueRange fresh, GetParts getParts) {
  for (Value value : old) {
    size_t parts = getParts(value.getType()).size();
    b.setLoc(value.getLoc());
    value.replaceAllUsesWith(
        parts == 0 ? fresh[0]
                   : UnrealizedConversionCastOp::create(b, value.getType(),
                                                        fresh.take_front(parts))
                         .getResult(0));
    fresh = fresh.drop_front(std::max<size_t>(parts, 1));
  }
}

static void expandSignature(func::FuncOp function, GetParts getParts) {
  SmallVector<DictionaryAttr> attributes;
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes())) {
    size_t parts = getParts(type).size();
    attributes.append(std::max<size_t>(parts, 1),
                      parts == 0 ? function.getArgAttrDict(number) : nullptr);
  }
  if (expand(function.getResultTypes(), getParts) != function.getResultTypes())
    function.removeResAttrsAttr();
  function.setType(FunctionType::get(
      function.getContext(), expand(function.getArgumentTypes(), getParts),
      expand(function.getResultTypes(), getParts)));
  function.setAllArgAttrs(attributes);
}

static void expandOp(Operation *op, GetParts getParts) {
  auto changes = [&](TypeRange types) {
    return llvm::any_of(types,
                        [&](Type type) { return !getParts(type).empty(); });
  };
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      if (!changes(block.getArgumentTypes()))
        continue;
      auto old = llvm::to_vector_of<Value>(block.getArguments());
      Values fresh;
      for (Value argument : old)
        for (Type type : expand(argument.getType(), getParts))
          fresh.push_back(block.addArgument(type, argument.getLoc()));
      join(Code(&block.front()), old, fresh, getParts);
      block.eraseArguments(0, old.size());
    }
  }
  if (auto function = dyn_cast<func::FuncOp>(op))
    return expandSignature(function, getParts);
  if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    for (unsigned number = 0; number < op->getNumSuccessors(); ++number) {
      SuccessorOperands passed = branch.getSuccessorOperands(number);
      passed.getMutableForwardedOperands().assign(
          split(op, passed.getForwardedOperands(), getParts));
    }
    return;
  }
  if (changes(op->getOperandTypes()))
    op->setOperands(split(op, op->getOperands(), getParts));
  if (!changes(op->getResultTypes()))
    return;
  Code b(op);
  Operation *wider = b.insert(Operation::create(
      op->getLoc(), op->getName(), expand(op->getResultTypes(), getParts),
      op->getOperands(), op->getDiscardableAttrDictionary(),
      op->getPropertiesStorage(), {}, op->getNumRegions()));
  for (auto [to, from] : llvm::zip_equal(wider->getRegions(), op->getRegions()))
    to.takeBody(from);
  join(b, op->getResults(), wider->getResults(), getParts);
  op->erase();
}

void raddle::expandTypes(ModuleOp module, GetParts getParts) {
  module.walk([&](Operation *op) {
    if (handsValuesOn(op))
      expandOp(op, getParts);
  });
}
