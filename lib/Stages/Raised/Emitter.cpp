#include "Emitter.h"
#include "Simplifier.h"
#include "Windows.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Dialect/UserSchedule.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class Emitter {
public:
  Emitter(Operation *root, Terms &terms, const Effects &effects,
          Refusal &refusal)
      : root(root), terms(terms), prover(terms.prover), effects(effects),
        host(root, terms, effects, refusal), b(host.b) {}

  LogicalResult run();

private:
  /// A linalg.generic that is being built.
  struct Generic {
    explicit Generic(PointSet domain) : domain(std::move(domain)) {}
    ImplicitLocOpBuilder atEnd(Location loc) const {
      ImplicitLocOpBuilder builder(loc, loc.getContext());
      builder.setInsertionPointToEnd(body.get());
      return builder;
    }

    PointSet domain;
    std::unique_ptr<Block> body = std::make_unique<Block>();
    SmallVector<Operand> inputs;
    DenseMap<const Term *, Value> values;
    /// The operands of its product that are worth a tensor of their own.
    DenseSet<const Term *> stored;
  };

  Value addInput(Generic &generic, const Operand &operand);
  Operand store(const Term *term, const PointSet &domain);
  Value emitPositions(Generic &generic, const Term *term);
  Value emitElement(Generic &generic, const Term *term, bool mayBeOff);
  ValueRange finish(Generic &generic, ValueRange inits, ValueRange yielded,
                    size_t rank);
  Value emitFold(const Term *fold, const PointSet &domain);
  Value emitMap(const Term *term, const PointSet &domain, Type type = {});
  std::optional<Part> findPart(const Term *term, const PointSet &domain);
  Value emitTensor(const Term *term, const PointSet &domain);
  std::pair<const Term *, PointSet> prepare(const Array &array);
  Value emitResult(const Array &array, Type type);
  void emitCheck(const Effects::Check &check);

  Operation *root;
  Terms &terms;
  Prover &prover;
  const Effects &effects;
  HostEmitter host;
  ImplicitLocOpBuilder &b;
  std::map<std::tuple<const Term *, Index, Index, bool>, Value> tensors;
  size_t products = 0, folds = 0;
};
} // namespace

static bool holdsFold(const Term *term) { return term->height != 0; }

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

Value Emitter::addInput(Generic &generic, const Operand &operand) {
  generic.inputs.push_back(operand);
  return generic.body->insertArgument(generic.inputs.size() - 1,
                                      getElementTypeOrSelf(operand.tensor),
                                      b.getLoc());
}

/// A tensor of its own, over the variables that the term depends on.
Operand Emitter::store(const Term *term, const PointSet &domain) {
  PointSet own{.mayBeOff = domain.mayBeOff};
  SmallVector<AffineExpr> index;
  for (auto [dim, variable, extent] :
       llvm::enumerate(domain.variables, domain.extents)) {
    if (!term->dependsOn(variable))
      continue;
    // Such a tensor would be as many times larger as the nest has tiles.
    bool isDirect = false;
    Terms::walk(term, [&](const Term *part) {
      for (const Poly &poly :
           llvm::concat<const Poly>(part->index, part->limits))
        isDirect |= getCoefficient(poly, variable) != 0;
    });
    if (!isDirect || (prover.space.getTags(variable) & kCounter) != 0)
      host.refuse(term, "each tile has a reduction of its own");
    own.variables.push_back(variable);
    own.extents.push_back(extent);
    index.push_back(b.getAffineDimExpr(dim));
  }

  // A window reads it at `stride * outer + inner`, which is one dimension.
  auto merge = [&](size_t outer, size_t inner) {
    Poly from = own.variables[outer];
    Poly within = own.variables[inner];
    for (const Poly &stride : findStrides(term, from, within)) {
      const Term *merged =
          terms.substitute(term, {{*within.asAtom(), within - stride * from}});
      if (stride.asConstant().value_or(0) < 1 || merged->dependsOn(from))
        continue;
      term = merged;
      own.mayBeOff |= !prover.provesAll(
          {own.extents[outer] - 1, own.extents[inner] - stride});
      own.extents[outer] =
          prover.max(stride * (own.extents[outer] - 1) + own.extents[inner], 0);
      own.variables[outer] = within;
      index[outer] = index[outer] * stride.getConstant() + index[inner];
      own.variables.erase(own.variables.begin() + inner);
      own.extents.erase(own.extents.begin() + inner);
      index.erase(index.begin() + inner);
      return;
    }
  };
  for (size_t outer = 0; outer < index.size(); ++outer)
    for (size_t inner = index.size(); inner-- > outer + 1;)
      merge(outer, inner);
  return {emitTensor(term, own), index};
}

/// A position, or the condition of a choice.
Value Emitter::emitPositions(Generic &generic, const Term *term) {
  ImplicitLocOpBuilder body = generic.atEnd(term->loc);
  auto getVariable = [&](AtomId leaf) -> Value {
    const Index &variables = generic.domain.variables;
    return linalg::IndexOp::create(body, llvm::find(variables, Poly::of(leaf)) -
                                             variables.begin());
  };
  if (term->kind == Term::Position)
    return host.emit(term->index.front(), body, getVariable);
  return host.emitLimits(term->limits, body, getVariable);
}

/// With `mayBeOff`, it is also computed where the nest did not compute it.
Value Emitter::emitElement(Generic &generic, const Term *term, bool mayBeOff) {
  if (Value known = generic.values.lookup(term))
    return known;
  PointSet domain = generic.domain;
  domain.mayBeOff |= mayBeOff;
  ImplicitLocOpBuilder body = generic.atEnd(term->loc);
  auto getOperands = [&] {
    return llvm::map_to_vector(term->operands, [&](const Term *operand) {
      return emitElement(generic, operand,
                         mayBeOff || term->kind == Term::Choice);
    });
  };
  auto refuse = [&](StringRef why) -> Value {
    host.refuse(term, why);
    return ub::PoisonOp::create(body, term->type);
  };
  constexpr StringLiteral kMayFail =
      "it may fail, and stands where only some elements are computed";

  auto emit = [&]() -> Value {
    if (host.isRefused() || term->kind == Term::Unknown ||
        term->kind == Term::Carried)
      return refuse("one trip reads what another writes");
    if (term->kind == Term::Fold || generic.stored.contains(term))
      return addInput(generic, store(term, domain));
    if (std::optional<Operand> window = host.emitWindow(term, domain))
      return addInput(generic, *window);
    switch (term->kind) {
    case Term::Constant:
      return arith::ConstantOp::create(body, cast<TypedAttr>(term->attribute));
    case Term::Scalar:
      return term->value;
    case Term::Position:
      return emitPositions(generic, term);
    case Term::Gather:
      if (domain.mayBeOff)
        return refuse(kMayFail);
      return tensor::ExtractOp::create(body, term->value, getOperands());
    case Term::Choice: {
      SmallVector<Value> sides = getOperands();
      return arith::SelectOp::create(body, emitPositions(generic, term),
                                     sides[0], sides[1]);
    }
    case Term::Apply: {
      OperationState state(term->loc, term->name, getOperands(), term->type);
      if (term->attribute)
        state.addAttributes(cast<DictionaryAttr>(term->attribute).getValue());
      Operation *op = body.create(state);
      return domain.mayBeOff && isIntegerDivision(op) && !canSpeculate(op)
                 ? refuse(kMayFail)
                 : op->getResult(0);
    }
    default:
      return refuse("it reads at positions that no indexing map gives");
    }
  };
  Value value = emit();
  return generic.values[term] = value;
}

/// The first `rank` loops are the results' dimensions.
ValueRange Emitter::finish(Generic &generic, ValueRange inits,
                           ValueRange yielded, size_t rank) {
  ImplicitLocOpBuilder end = generic.atEnd(b.getLoc());
  linalg::YieldOp::create(end, yielded);
  const PointSet &domain = generic.domain;
  size_t loops = domain.variables.size();
  // Only an operand can give a loop its extent.
  for (size_t loop = rank; loop < loops; ++loop) {
    AffineExpr dim = b.getAffineDimExpr(loop);
    if (llvm::none_of(generic.inputs, [&](const Operand &operand) {
          return llvm::is_contained(operand.index, dim);
        }))
      addInput(generic,
               {host.emitEmpty(domain.extents[loop], b.getI8Type()), {dim}});
  }

  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const Operand &operand : generic.inputs) {
    inputs.push_back(operand.tensor);
    maps.push_back(AffineMap::get(loops, 0, operand.index, b.getContext()));
  }
  maps.append(inits.size(),
              b.getMultiDimIdentityMap(loops).getSliceMap(0, rank));
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators.resize(loops, utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(b, inits.getTypes(), inputs, inits, maps,
                                      iterators);
  op.getRegion().push_back(generic.body.release());

  if (effects.blockTile) {
    SmallVector<int64_t> tile;
    for (const Poly &variable : domain.variables) {
      auto found = effects.blockTile->find(*variable.asAtom());
      tile.push_back(found == effects.blockTile->end() ? 0 : found->second);
    }
    if (llvm::any_of(tile, [](int64_t size) { return size != 0; }))
      op->setAttr(kBlockTileAttr, b.getDenseI64ArrayAttr(tile));
    if (effects.warps != 0)
      op->setAttr(kBlockWarpsAttr, b.getI64IntegerAttr(effects.warps));
  }
  return op.getResults();
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value Emitter::emitFold(const Term *fold, const PointSet &domain) {
  Generic generic(domain);
  Index limits = fold->limits;
  Substitution shifts;
  for (const Poly &variable : fold->index) {
    Span span = takeSpan(prover, limits, variable).value_or(Span());
    if (!effects.hasParallelLoop &&
        (prover.space.getTags(variable) & kCounter) != 0)
      host.refuse(fold, "it does more than to tile");
    shifts[*variable.asAtom()] = variable + span.first;
    generic.domain.variables.push_back(variable);
    generic.domain.extents.push_back(prover.max(span.end - span.first, 0));
  }
  if (!limits.empty())
    host.refuse(fold, "its trips depend on each other, or on the element");

  SmallVector<Value> inits, yielded;
  for (auto [label, start] : llvm::zip_equal(fold->labels, fold->getStarts())) {
    inits.push_back(emitTensor(start, domain));
    generic.values[terms.carried(label, start->type)] =
        generic.body->addArgument(start->type, fold->loc);
  }
  ++folds;
  for (auto [label, own] : llvm::zip_equal(fold->labels, fold->getSteps())) {
    const Term *step = terms.substitute(own, shifts);
    const Term *product = findCombined(step, label);
    if (product && product->applies<arith::MulFOp, arith::MulIOp>()) {
      ++products;
      for (const Term *factor : product->operands) {
        while (factor->applies<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>())
          factor = factor->operands.front();
        if (holdsFold(factor))
          generic.stored.insert(factor);
      }
    }
    yielded.push_back(emitElement(generic, step, /*mayBeOff=*/false));
  }
  b.setLoc(fold->loc);
  return finish(generic, inits, yielded, domain.variables.size())[fold->number];
}

Value Emitter::emitMap(const Term *term, const PointSet &domain, Type type) {
  Generic generic(domain);
  generic.body->addArgument(term->type, term->loc);
  Value element = emitElement(generic, term, /*mayBeOff=*/false);
  b.setLoc(term->loc);
  Value init = host.emitEmpty(domain.extents, term->type, type);
  return finish(generic, init, element, domain.variables.size()).front();
}

/// The box in which a choice takes its first side, if that is worth computing
/// apart.
std::optional<Part> Emitter::findPart(const Term *term,
                                      const PointSet &domain) {
  if (term->kind != Term::Choice ||
      (!holdsFold(term) && term->operands[1]->kind != Term::Load))
    return std::nullopt;
  Part part{.domain = domain};
  Index limits = term->limits;
  Substitution shifts;
  for (auto [variable, extent] :
       llvm::zip_equal(domain.variables, part.domain.extents)) {
    Span span = *takeSpan(prover, limits, variable, Span{0, extent});
    extent = prover.simplify(prover.max(span.end - span.first, 0));
    part.offsets.push_back(span.first);
    shifts[*variable.asAtom()] = variable + span.first;
  }
  part.element = terms.substitute(term->operands[0], shifts);
  return limits.empty() ? std::optional(part) : std::nullopt;
}

Value Emitter::emitTensor(const Term *term, const PointSet &domain) {
  Value &tensor = tensors[{terms.canonicalize(term), domain.variables,
                           domain.extents, domain.mayBeOff}];
  if (tensor)
    return tensor;
  if (term->kind == Term::Fold &&
      llvm::all_of(llvm::zip(domain.variables, domain.extents), [&](auto axis) {
        return term->dependsOn(std::get<0>(axis)) || std::get<1>(axis) == 1;
      }))
    return tensor = emitFold(term, domain);

  if (std::optional<Part> part = findPart(term, domain)) {
    Value inner = emitTensor(part->element, part->domain);
    PointSet around = domain;
    around.mayBeOff = true;
    Value outer = emitTensor(term->operands[1], around);
    b.setLoc(term->loc);
    return tensor = host.emitInsertion(inner, *part, outer, domain);
  }

  if (std::optional<Operand> window = host.emitWindow(term, domain);
      window &&
      ArrayRef(window->index) ==
          b.getMultiDimIdentityMap(domain.variables.size()).getResults())
    return tensor = window->tensor;
  return tensor = emitMap(term, domain);
}

//===----------------------------------------------------------------------===//
// The nest
//===----------------------------------------------------------------------===//

std::pair<const Term *, PointSet> Emitter::prepare(const Array &array) {
  PointSet domain{terms.getCoordinates(array.sizes.size()), array.sizes};
  return {Simplifier(terms).simplify(array.element, domain.getLimits()),
          domain};
}

Value Emitter::emitResult(const Array &array, Type type) {
  auto [element, domain] = prepare(array);
  auto wanted = dyn_cast<RankedTensorType>(type);
  Value tensor = wanted && wanted.getEncoding() ? emitMap(element, domain, type)
                                                : emitTensor(element, domain);
  if (wanted)
    return b.createOrFold<tensor::CastOp>(type, tensor);
  if (isa<VectorType>(type))
    host.refuse(element, "it gives the host a vector");
  return host.isRefused() ? tensor
                          : tensor::ExtractOp::create(b, tensor, ValueRange());
}

void Emitter::emitCheck(const Effects::Check &check) {
  std::optional<Index> premises = prover.simplifyLimits(check.premises);
  if (!premises)
    return;
  Prover::Scope scope(prover, *premises);
  b.setLoc(check.loc);
  Value holds = host.emitLimits(prover.simplify(check.goal), b);
  assertGuard(b,
              arith::CmpIOp::create(b, arith::CmpIPredicate::uge, holds,
                                    host.emitLimits(*premises, b)),
              check.message);
}

/// A slice that is empty at run time may start past its source, but not
/// visibly.
static bool isValidSlice(Operation *op) {
  auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
  if (!slice)
    return true;
  auto whole = cast<ShapedType>(
      op->getOperand(isa<tensor::InsertSliceOp>(op) ? 1 : 0).getType());
  return verifyInBoundsSlice(whole.getShape(), slice.getStaticOffsets(),
                             slice.getStaticSizes(), slice.getStaticStrides())
      .isValid;
}

LogicalResult Emitter::run() {
  Operation *previous = root->getPrevNode();
  for (const Effects::Check &check : effects.checks)
    emitCheck(check);
  SmallVector<Value> results;
  for (auto [result, array] : llvm::zip(root->getResults(), effects.results))
    results.push_back(result.use_empty() ? result
                                         : emitResult(array, result.getType()));

  // Every buffer is read before any is written.
  SmallVector<std::pair<Value, Value>> writes;
  for (const auto &[buffer, array] : effects.writtenBuffers) {
    auto [element, domain] = prepare(array);
    auto isUntouched = [&, own = buffer, at = domain.variables](const Term *x) {
      return x->kind == Term::Load && x->value == own && x->index == at;
    };
    std::optional<Part> part = findPart(element, domain);
    if (part && isUntouched(element->operands[1]))
      writes.emplace_back(emitTensor(part->element, part->domain),
                          host.emitSubView(buffer, *part));
    else if (!isUntouched(element))
      writes.emplace_back(emitTensor(element, domain), buffer);
  }
  b.setLoc(root->getLoc());
  for (auto [tensor, buffer] : writes) {
    auto type = cast<MemRefType>(buffer.getType());
    bufferization::MaterializeInDestinationOp::create(
        b, Type(),
        b.createOrFold<tensor::CastOp>(
            RankedTensorType::get(type.getShape(), type.getElementType()),
            tensor),
        buffer, /*restrict=*/false, /*writable=*/true);
  }

  // Of all that a kernel may stage, Raddle stages only a product's operands.
  if (effects.hasOwnSpaces && (products != 1 || folds != 1))
    host.refuse(terms.zero(b.getI1Type()),
                "it keeps tiles in memory spaces of its own");
  for (Operation *op = root->getPrevNode(); op != previous;
       op = op->getPrevNode())
    if (!isValidSlice(op))
      host.refuse(terms.zero(b.getI1Type()),
                  "it has a loop that can have no trips");
  if (host.isRefused()) {
    while (root->getPrevNode() != previous)
      root->getPrevNode()->erase();
    return failure();
  }
  for (auto [result, value] : llvm::zip_equal(root->getResults(), results))
    if (!result.use_empty())
      result.replaceAllUsesWith(value);
  root->erase();
  return success();
}

LogicalResult raddle::replaceNest(Operation *root, Terms &terms,
                                  const Effects &effects, Refusal &refusal) {
  return Emitter(root, terms, effects, refusal).run();
}
