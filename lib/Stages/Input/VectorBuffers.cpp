// Upstream's convert-vector-to-scf stages each transfer in a buffer of vectors.
// A kernel's buffers hold scalars.

#include "GpuOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "raddle/Core/Analysis/Buffers.h"

using namespace mlir;
using namespace mlir::raddle;

/// Adds the accesses and casts, unless the buffer has other uses.
static bool collectUsers(Value buffer, SmallVectorImpl<Operation *> &users) {
  return llvm::all_of(buffer.getUses(), [&](OpOperand &use) {
    Operation *user = users.emplace_back(use.getOwner());
    if (isa<vector::TypeCastOp>(user))
      return collectUsers(user->getResult(0), users);
    return isa<memref::LoadOp>(user) ||
           (isa<memref::StoreOp>(user) && use.getOperandNumber() == 1);
  });
}

static void accessScalars(Operation *op, Value scalars) {
  IRRewriter rewriter(op);
  auto load = dyn_cast<memref::LoadOp>(op);
  auto store = dyn_cast<memref::StoreOp>(op);
  SmallVector<Value> indices(load ? load.getIndices() : store.getIndices());
  indices.resize(cast<MemRefType>(scalars.getType()).getRank(),
                 arith::ConstantIndexOp::create(rewriter, op->getLoc(), 0));
  if (load)
    rewriter.replaceOpWithNewOp<vector::LoadOp>(
        op, cast<VectorType>(load.getType()), scalars, indices);
  else
    rewriter.replaceOpWithNewOp<vector::StoreOp>(op, store.getValue(), scalars,
                                                 indices);
}

/// Null unless `op` makes a buffer of vectors that one of scalars can replace.
static MemRefType getScalarType(Operation *op) {
  if (!isa<memref::AllocOp, memref::AllocaOp, vector::TypeCastOp>(op))
    return nullptr;
  auto type = cast<MemRefType>(op->getResult(0).getType());
  auto vector = dyn_cast<VectorType>(type.getElementType());
  if (!vector || vector.getRank() == 0 || !type.getLayout().isIdentity() ||
      !isInDeviceCode(op))
    return nullptr;
  SmallVector<int64_t> shape(type.getShape());
  llvm::append_range(shape, vector.getShape());
  return MemRefType::get(shape, vector.getElementType(),
                         MemRefLayoutAttrInterface(), type.getMemorySpace());
}

void raddle::flattenVectorBuffers(ModuleOp module) {
  SmallVector<Operation *> roots;
  module.walk([&](Operation *op) {
    if (auto cast = dyn_cast<vector::TypeCastOp>(op);
        getScalarType(op) &&
        (!cast || cast.getMemRefType() == getScalarType(op)))
      roots.push_back(op);
  });
  for (Operation *root : roots) {
    SmallVector<Operation *> users;
    if (!collectUsers(root->getResult(0), users) ||
        llvm::any_of(users, [&](Operation *user) {
          return isa<vector::TypeCastOp>(user) &&
                 getScalarType(user) != getScalarType(root);
        }))
      continue;
    OpBuilder builder(root);
    Value scalars =
        isa<vector::TypeCastOp>(root)
            ? root->getOperand(0)
            : clone(builder, root, getScalarType(root), root->getOperands())
                  ->getResult(0);
    for (Operation *user : llvm::reverse(users)) {
      if (isa<vector::TypeCastOp>(user))
        user->erase();
      else
        accessScalars(user, scalars);
    }
    root->erase();
  }
}
