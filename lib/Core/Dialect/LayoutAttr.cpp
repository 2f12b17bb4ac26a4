#include "raddle/Core/Dialect/Ops.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::raddle;

/// Its packed coordinates have 32 bits.
constexpr int64_t kMaxTileElements = int64_t{1} << 30;

using Bases = SmallVector<Coordinates>;

static ParseResult parseList(AsmParser &parser, Coordinates &numbers) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseInteger(numbers.emplace_back());
  });
}

static ParseResult parseBases(AsmParser &parser, StringRef name, Bases &bases) {
  return failure(
      parser.parseComma() || parser.parseKeyword(name) || parser.parseEqual() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parseList(parser, bases.emplace_back());
      }));
}

static ParseResult parseGroups(AsmParser &parser, Layout &layout) {
  if (failed(parser.parseOptionalComma()))
    return success();
  return failure(parser.parseKeyword("groups") || parser.parseEqual() ||
                 parser.parseInteger(layout.groups) ||
                 (succeeded(parser.parseOptionalKeyword("along")) &&
                  parser.parseInteger(layout.groupDim.emplace())));
}

/// Gives `layout` its shape and maps, or says why they make none.
static StringRef complete(Layout &layout, Coordinates sizes,
                          const std::array<Bases, 3> &bases) {
  int64_t elements = 1;
  for (int64_t size : sizes) {
    if (size < 1 || size > kMaxTileElements / elements)
      return "a tile has positive sizes, and at most 2^30 elements";
    elements *= size;
  }
  if (layout.groups < 1 || layout.groups % 2 == 0 ||
      (layout.groupDim && (*layout.groupDim >= sizes.size() ||
                           sizes[*layout.groupDim] % layout.groups != 0)))
    return "the groups are an odd number that divides their dimension";
  if (layout.groupDim)
    sizes[*layout.groupDim] /= layout.groups;
  layout.shape = TileShape(sizes);

  uint32_t seen = 0;
  LinearMap *maps[] = {&layout.registers, &layout.lanes, &layout.warps};
  for (auto [map, own] : llvm::zip_equal(maps, bases)) {
    for (const Coordinates &basis : own) {
      uint32_t bit =
          basis.size() == sizes.size() ? layout.shape.pack(basis).first : 0;
      if (layout.shape.unpack(bit) != basis || (bit & (bit - 1)) ||
          (bit & seen) || (bit == 0 && map == &layout.registers))
        return "each basis is a bit of its own, or 0 for copies in threads";
      seen |= bit;
      map->columns.push_back(bit);
    }
  }
  if (layout.lanes.size() != 5 || layout.warps.size() > 5)
    return "there are 5 bases for lanes, and at most 5 for warps";
  if (seen != (1U << layout.shape.getCoreBits()) - 1)
    return "the bases must reach every element";
  return {};
}

Attribute LayoutAttr::parse(AsmParser &parser, Type /*type*/) {
  SMLoc loc = parser.getCurrentLocation();
  Coordinates sizes;
  std::array<Bases, 3> bases;
  Layout layout;
  if (parser.parseLess() || parseList(parser, sizes) ||
      parseBases(parser, "registers", bases[0]) ||
      parseBases(parser, "lanes", bases[1]) ||
      parseBases(parser, "warps", bases[2]) || parseGroups(parser, layout) ||
      parser.parseGreater())
    return {};
  if (StringRef fault = complete(layout, sizes, bases); !fault.empty()) {
    parser.emitError(loc, fault);
    return {};
  }
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  const Layout &layout = getValue();
  raw_ostream &os = printer.getStream();
  auto printList = [&](const Coordinates &numbers) {
    os << '[';
    llvm::interleaveComma(numbers, os);
    os << ']';
  };
  auto printBases = [&](StringRef name, const LinearMap &map) {
    os << ", " << name << " = [";
    llvm::interleaveComma(map.columns, os, [&](uint32_t column) {
      printList(layout.shape.unpack(column));
    });
    os << ']';
  };
  os << '<';
  printList(layout.getSizes());
  printBases("registers", layout.registers);
  printBases("lanes", layout.lanes);
  printBases("warps", layout.warps);
  if (layout.groups != 1)
    os << ", groups = " << layout.groups;
  if (layout.groupDim)
    os << " along " << *layout.groupDim;
  os << '>';
}
