#include "raddle/Core/Formula/Accesses.h"

#include "TensorMaps.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

int64_t raddle::probe(const Formula &formula, const Poly &position, Axis axis,
                      int64_t along) {
  std::optional<AtomId> leaf = formula.domain->getPosition(axis).asAtom();
  return formula.space.evaluate(position, [&](AtomId id) -> int64_t {
    if (id == leaf)
      return along;
    return formula.sizes.getSources().contains(id) ? 97 : 0;
  });
}

bool raddle::isContiguous(const Formula &formula, const Poly &position,
                          Axis axis, const Poly &step) {
  if (!formula.domain->getPosition(axis).asAtom())
    return false;
  auto at = [&](const Poly &poly, int64_t along) {
    return probe(formula, poly, axis, along);
  };
  // A pad or slice may put a row's end at the origin, so one step may miss.
  int64_t stride = at(step, 0);
  int64_t first = at(position, stride) - at(position, 0);
  int64_t second = at(position, 2 * stride) - at(position, stride);
  return std::abs(first) == 1 || (first != 0 && std::abs(second) == 1);
}

int64_t raddle::findGrain(Formula &formula, ArrayRef<Poly> polys, Axis axis) {
  constexpr int64_t kMaxGrain = 256;
  IndexSpace &space = formula.space;
  std::optional<AtomId> leaf = formula.domain->getPosition(axis).asAtom();
  int64_t grain = leaf ? 1 : kMaxGrain;
  for (; grain < kMaxGrain; grain *= 2) {
    Poly within = space.addLeaf({0, 2 * grain - 1});
    Poly at = 2 * grain * space.addLeaf(Interval::nonNegative()) + within;
    if (llvm::any_of(polys, [&](const Poly &poly) {
          return space.dependsOn(space.substitute(poly, {{*leaf, at}}),
                                 *within.asAtom());
        }))
      break;
  }
  return grain;
}

Accesses::Access Accesses::describe(const Node *load) {
  return {load->position,   getStorageBytes(load->type),
          load->axes,       load->isBroadcast,
          load->mayOverlap, load->isTap};
}

Accesses::Access Accesses::describe(const Store &store) {
  return {store.position, getStorageBytes(store.value->type), store.axes, false,
          false};
}

int64_t Accesses::getWidth(const Access &access, Axis axis,
                           ArrayRef<Poly> uniform) {
  IndexSpace &space = formula.space;
  std::optional<AtomId> leaf = formula.domain->getPosition(axis).asAtom();
  if (!leaf)
    return 1;
  int64_t width = kMaxAccessBytes / access.elementBytes;
  std::map<AtomId, Poly> leaves = assumed;
  for (; width > 1; width /= 2) {
    Poly vectorStart = width * space.addLeaf(Interval::nonNegative());
    auto atElement = [&](const Poly &poly, int64_t element) {
      leaves[*leaf] = vectorStart + element;
      return space.substitute(poly, leaves);
    };
    auto boundsAt = [&](int64_t element) {
      Bounds bounds;
      for (const Poly &limit : uniform)
        bounds.requireNonNegative(atElement(limit, element), space);
      return bounds;
    };
    Poly first = atElement(access.position, 0);
    Poly last = atElement(access.position, width - 1);
    bool isVector = first.isMultipleOf(width) && last == first + (width - 1);
    if ((isVector || last == first) && boundsAt(0) == boundsAt(width - 1))
      break;
  }
  return width;
}

SmallVector<Accesses::Access> Accesses::getTileAccesses() {
  SmallVector<Access> accesses;
  for (const Store &store : formula.stores)
    accesses.push_back(describe(store));
  for (const Node *load : formula.collect(Node::Load))
    if (load->axes < bitOf(K))
      accesses.push_back(describe(load));
  return accesses;
}

std::optional<Axis> Accesses::getStreamedAxis(const Access &access) {
  unsigned tileAxes = formula.getProperAxes(bitOf(Row) | bitOf(Column));
  if (access.isBroadcast || (access.axes & tileAxes) != tileAxes)
    return std::nullopt;
  for (Axis axis : {Column, Row})
    if (isContiguous(formula, access.position, axis))
      return axis;
  return std::nullopt;
}

std::optional<Coalescing> Accesses::coalesce(const Access &access) {
  std::optional<Axis> axis = getStreamedAxis(access);
  if (!axis)
    return std::nullopt;
  // A wider vector than some access can take would spread each of its requests
  // over several times the sectors.
  int64_t &width = sharedWidths[*axis];
  if (width == 0) {
    width = kMaxAccessBytes;
    int64_t taps = 0;
    for (const Access &other : getTileAccesses()) {
      taps += other.isTap;
      if (getStreamedAxis(other) == axis || (other.isTap && other.mayOverlap))
        width = std::min(width, getWidth(other, *axis));
    }
    // A thread holds its whole window, and the weights.
    constexpr int64_t kMaxWindowElements = 200;
    while (width > 1 && width * taps > kMaxWindowElements)
      width /= 2;
  }
  return Coalescing{*axis, width};
}

std::optional<Coalescing> Accesses::coalesce(const Node *load) {
  return coalesce(describe(load));
}
std::optional<Coalescing> Accesses::coalesce(const Store &store) {
  return coalesce(describe(store));
}

Coalescing Accesses::getMainCoalescing() {
  for (const Access &access : getTileAccesses())
    if (std::optional<Coalescing> coalescing = coalesce(access))
      return *coalescing;
  // Nothing streams. Threads then go where neighbours are likeliest to be near.
  bool reduces = formula.domain->getKind() == LoopNest::Reduction;
  for (const Access &access : getTileAccesses())
    if ((access.axes & bitOf(Column)) &&
        isContiguous(formula, access.position, Column))
      return {Column, 1};
  return {reduces && formula.domain->getExtent(Row) != 1 ? Row : Column, 1};
}

Coalescing Accesses::coalesce(const ProductOperand &operand) {
  for (const Node *load : formula.collect(Node::Load, operand.node)) {
    if ((load->axes & operand.getAxes()) != operand.getAxes())
      continue;
    std::optional<Coalescing> best;
    for (Axis axis : {operand.along, operand.across}) {
      if (!isContiguous(formula, load->position, axis))
        continue;
      Index uniform = {operand.getExtent(formula, axis) - 1 -
                       formula.domain->getPosition(axis)};
      for (const auto &[terms, constant] : load->mask.bounds.getLimits())
        uniform.push_back(terms + constant);
      // A window is contiguous along both, but for longer across.
      Coalescing coalescing{axis, getWidth(describe(load), axis, uniform)};
      if (!best || coalescing.width >= best->width)
        best = coalescing;
    }
    return best.value_or(Coalescing{operand.across, 1});
  }
  return {operand.along, 1};
}

/// Cuts a box down to a limit of its mask, if that is a constant edge.
static bool applyEdge(Box &box, const Poly &terms, int64_t constant) {
  for (Box::Dim &dim : box.dims) {
    Poly position = dim.coordinate.withoutConstant();
    int64_t start = -dim.coordinate.getConstant();
    int64_t end = start + dim.size.getConstant();
    if (dim.size.asConstant() && terms == position)
      start = std::max(start, -constant);
    else if (dim.size.asConstant() && terms * -1 == position)
      end = std::min(end, constant + 1);
    else
      continue;
    dim.size = end - start;
    dim.coordinate = position - start;
    return end > start;
  }
  return false;
}

std::optional<Box> Accesses::findBox(const Access &access, const Bounds &mask,
                                     std::array<Axis, 2> axes,
                                     const std::array<Poly, 2> &extents) {
  IndexSpace &space = formula.space;
  const Domain &domain = *formula.domain;
  std::optional<AtomId> inner = domain.getPosition(axes[0]).asAtom();
  std::optional<AtomId> outer = domain.getPosition(axes[1]).asAtom();
  if (!inner || !outer || mask.isNever() || access.elementBytes > 4)
    return std::nullopt;
  auto at = [&](int64_t across) {
    return space.substitute(access.position, {{*inner, 0}, {*outer, across}});
  };
  Box box{axes,
          {{extents[0], 1, Poly::of(*inner)},
           {extents[1], at(1) - at(0), Poly::of(*outer)}},
          /*across=*/1,
          access.position};
  for (const auto &[terms, constant] : mask.getLimits())
    if (!applyEdge(box, terms, constant))
      return std::nullopt;
  for (const Box::Dim &dim : box.dims)
    box.offset = box.offset - dim.stride * dim.coordinate;

  int64_t width = kMaxAccessBytes / access.elementBytes;
  // A lone line has no stride of its own.
  if (Box::Dim &lines = box.dims[1]; lines.size == 1 && lines.stride == 0)
    lines.stride = box.dims[0].size;
  auto isAligned = [&](const Poly &distance) {
    return space.substitute(distance, assumed).isMultipleOf(width);
  };
  auto hasProperStride = [&](const Box::Dim &dim) {
    return isOnHost(formula, dim.stride) && dim.stride != 0 &&
           space.getRange(dim.stride).low >= 0 && isAligned(dim.stride);
  };
  if (failed(addBatchDims(box, formula)) || !isAligned(box.offset) ||
      !isAligned(box.dims.front().coordinate.getConstant()) ||
      !llvm::all_of(llvm::drop_begin(box.dims), hasProperStride) ||
      failed(nestDims(box, space, access.mayOverlap)))
    return std::nullopt;
  return box;
}

std::optional<Box> Accesses::findBox(const ProductOperand &operand) {
  const Node *load = operand.node;
  auto isZero = [](const Node *fill) {
    return fill->is(Builder(fill->type.getContext()).getZeroAttr(fill->type));
  };
  if (load->kind != Node::Load || !load->mask.conditions.empty() ||
      !llvm::all_of(load->operands, isZero) ||
      llvm::any_of(formula.getInputs(load), [](const Node *input) {
        return input->axes & ~bitOf(Batch);
      }))
    return std::nullopt;
  Axis inner = coalesce(operand).axis;
  Axis outer = inner == operand.along ? operand.across : operand.along;
  std::optional<Box> box = findBox(
      describe(load), load->mask.bounds, {inner, outer},
      {operand.getExtent(formula, inner), operand.getExtent(formula, outer)});
  return box ? box : findWindows(formula, operand);
}

std::optional<Box> Accesses::findBox(const Store &store) {
  const Domain &domain = *formula.domain;
  int64_t width = kMaxAccessBytes / getStorageBytes(store.value->type);
  for (auto [inner, outer] : {std::pair{Column, Row}, {Row, Column}})
    if (std::optional<Box> box =
            findBox(describe(store), {}, {inner, outer},
                    {domain.getExtent(inner), domain.getExtent(outer)}))
      if (formula.space.substitute(box->dims[0].size, assumed)
              .isMultipleOf(width))
        return box;
  return std::nullopt;
}

bool Accesses::canRepack(const ProductOperand &operand) {
  if (operand.node->kind != Node::Load)
    return false;
  Poly points = 1;
  for (Axis axis : formula.domain->getAxes())
    if (operand.node->axes & bitOf(axis))
      points = points * formula.domain->getExtent(axis);
  return points == product(formula.sizes.getShape(operand.node->value));
}

int64_t Accesses::getScore() {
  int64_t score = 0;
  if (formula.domain->getKind() == LoopNest::Contraction)
    for (const ProductOperand &operand : formula.products->getFetched()) {
      score += coalesce(operand).width;
      for (const PackedLoad &load : formula.products->getPackedLoads(operand))
        if (load.grains[1] < kMaxAccessBytes)
          score += coalesce(load.coarsen(formula, operand)).width;
    }
  Axis main = getMainCoalescing().axis;
  for (const Access &access : getTileAccesses())
    score += getWidth(access, getStreamedAxis(access).value_or(main));
  return score;
}
