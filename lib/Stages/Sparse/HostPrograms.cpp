// Sparse tensors in programs that run on the CPU: the runner's, and --check's.

#include "Routes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Stages/Sparse/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
namespace st = mlir::sparse_tensor;

static bool isEmpty(Operation *op) {
  return isa_and_present<tensor::EmptyOp, bufferization::AllocTensorOp>(op) &&
         isSparse(op->getResult(0).getType()) &&
         llvm::none_of(op->getOperandTypes(), isSparse);
}

static Entries readEntries(Code &b, Value tensor) {
  Format format(tensor.getType());
  Values sizes = b.getSizes(tensor);
  Type element = format.type.getElementType();
  if (isEmpty(tensor.getDefiningOp()))
    return makeEmptyEntries(b, sizes, element);
  Value room = st::NumberOfEntriesOp::create(b, tensor);
  Values lists;
  for (size_t list = 0; list <= sizes.size(); ++list)
    lists.push_back(memref::AllocOp::create(
        b,
        MemRefType::get(ShapedType::kDynamic,
                        list < sizes.size() ? b.getIndexType() : element),
        room));
  auto copyEntry = [&](OpBuilder &nested, Location, ValueRange place,
                       Value value, ValueRange count) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(nested.getInsertionBlock());
    for (auto [number, list] : llvm::enumerate(lists))
      memref::StoreOp::create(b, number < place.size() ? place[number] : value,
                              list, count);
    st::YieldOp::create(b, (b.of(count[0]) + 1).value);
  };
  Value count = st::ForeachOp::create(b, tensor, b.index(0).value, copyEntry)
                    .getResult(0);
  for (Value &list : lists)
    list = bufferization::ToTensorOp::create(
        b, memref::getTensorTypeFromMemRefType(list.getType()), list,
        /*restrict=*/true);
  Value values = lists.pop_back_val();
  Entries entries{{sizes, count, lists, format.getKeys()}, values};
  if (st::getSparseTensorEncoding(format.type).isAllOrdered())
    return entries;
  entries.coordinates.order.clear();
  return addDuplicates(b, sortBy(b, entries, format.getKeys()));
}

static Value insertEntries(Code &b, Entries entries, RankedTensorType type) {
  entries = sortBy(b, entries, Format(type).getKeys());
  Value start = b.empty(entries.coordinates.sizes, type);
  start.setType(type);
  Values filled =
      b.loop(b.index(0), entries.coordinates.count, 1, start,
             [&](Num entry, Values tensor) -> Values {
               return {tensor::InsertOp::create(
                   b, b.read(entries.values, entry.value), tensor[0],
                   b.at(entries.coordinates.lists, entry))};
             });
  return st::LoadOp::create(b, filled[0], /*hasInserts=*/true);
}

void raddle::restateOnEntries(linalg::GenericOp op) {
  for (Type type : op->getOperandTypes()) {
    StringRef obstacle =
        isSparse(type) ? Format::findObstacle(cast<RankedTensorType>(type))
                       : "";
    if (obstacle.empty())
      continue;
    op.emitWarning() << "this runs on the host: in its sparse encoding, "
                     << obstacle;
    return;
  }
  Code b(op);
  SmallVector<Entries> operands;
  for (Value operand : op->getOperands())
    operands.push_back(isSparse(operand.getType()) ? readEntries(b, operand)
                                                   : Entries());
  for (OpResult result : op->getResults()) {
    Body body(op, result.getResultNumber());
    body.fillEmptyStart(b);
    Outcome outcome = mergeEntries(b, body, operands);
    result.replaceAllUsesWith(
        outcome.dense
            ? outcome.dense
            : insertEntries(b, outcome.entries,
                            cast<RankedTensorType>(result.getType())));
  }
  op.erase();
}

//===----------------------------------------------------------------------===//
// As dense tensors
//===----------------------------------------------------------------------===//

static LogicalResult rewriteAsDense(Operation *op) {
  Code b(op);
  Value dense =
      TypeSwitch<Operation *, Value>(op)
          .Case<st::ConvertOp, st::LoadOp>([&](auto) -> Value {
            Value source = op->getOperand(0);
            auto type = cast<RankedTensorType>(op->getResult(0).getType());
            return linalg::CopyOp::create(b, source,
                                          b.empty(b.getSizes(source), type))
                .getResult(0);
          })
          .Case([&](st::ConcatenateOp join) -> Value {
            return tensor::ConcatOp::create(
                b, join.getType(), join.getDimension(), join.getInputs());
          })
          .Default(nullptr);
  if (!dense)
    return b.emitError() << "--check cannot run '" << op->getName()
                         << "', since it makes every tensor dense";
  op->replaceAllUsesWith(ValueRange(dense));
  op->erase();
  return success();
}

LogicalResult raddle::forgetSparsity(ModuleOp module) {
  if (!usesSparse(module))
    return success();
  module.getContext()
      ->loadDialect<complex::ComplexDialect, linalg::LinalgDialect,
                    tensor::TensorDialect>();
  PassManager pm(module.getContext());
  pm.addPass(createSymbolDCEPass());
  if (failed(pm.run(module)))
    return failure();
  // A sparse tensor that is empty is all zeros.
  module.walk([](Operation *op) {
    if (!isEmpty(op))
      return;
    Code b(op->getNextNode());
    Value empty = op->getResult(0);
    auto zeros =
        linalg::FillOp::create(b, b.zero(getElementTypeOrSelf(empty)), empty);
    empty.replaceAllUsesExcept(zeros.getResult(0), zeros);
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement([](RankedTensorType type) -> Type {
    return isSparse(type) ? type.dropEncoding() : type;
  });
  replacer.addReplacement([](ElementsAttr constant) {
    auto type = dyn_cast<RankedTensorType>(constant.getType());
    Attribute dense = constant;
    if (auto listed = dyn_cast<SparseElementsAttr>(constant); listed && type)
      dense = spreadConstant(listed);
    else if (auto full = dyn_cast<DenseElementsAttr>(constant);
             full && isSparse(type))
      dense = full.reshape(type.dropEncoding());
    return std::pair(dense, WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  auto rewrite = [](Operation *op) {
    if (!isa<st::SparseTensorDialect>(op->getDialect()))
      return WalkResult::advance();
    return failed(rewriteAsDense(op)) ? WalkResult::interrupt()
                                      : WalkResult::skip();
  };
  return failure(module.walk<WalkOrder::PreOrder>(rewrite).wasInterrupted());
}
