//===- Lanewise.cpp - Instructions that map operands to a result ----------===//

#include "isa/Lanewise.h"

namespace raddle::sim {

void emitScalar(Decoder &decoder, Signature types, size_t operands,
                ScalarFunction function, Fit fit) {
  Operand result = decoder.result(typeAt(types, 0), fit);
  std::vector<std::pair<Operand, Type>> sources;
  for (size_t position = 1; position <= operands; ++position)
    sources.emplace_back(decoder.source(typeAt(types, position), fit),
                         typeAt(types, position));
  decoder.emit([=, function = std::move(function)](Warp &warp, Mask lanes) {
    Lanes<Scalars> arguments{};
    for (size_t position = 0; position < sources.size(); ++position) {
      auto [source, type] = sources[position];
      for (uint32_t lane : LanesOf{lanes})
        arguments[lane][position] =
            extend(warp.readLane(source, lane), bitsOf(type), isSigned(type));
    }
    Lanes<uint64_t> values{};
    for (uint32_t lane : LanesOf{lanes})
      values[lane] = function(arguments[lane]);
    warp.writeBits(result, values, lanes);
  });
}

ScalarFunction perElement(Type type, ScalarFunction function) {
  if (info(type).elements == 1)
    return function;
  return [type, function = std::move(function)](const Scalars &packed) {
    uint32_t bits = elementBits(type);
    uint64_t result = 0;
    for (uint32_t shift : {0U, bits}) {
      Scalars elements;
      for (size_t position = 0; position < elements.size(); ++position)
        elements[position] =
            extend(packed[position] >> shift, bits, isSigned(type));
      result |= (function(elements) & lowBits(bits)) << shift;
    }
    return result;
  };
}

} // namespace raddle::sim
