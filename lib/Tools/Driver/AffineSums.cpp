#include "AffineSums.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

using namespace llvm;

static StringRef skipBlanks(StringRef text) {
  while ((text = text.ltrim()).starts_with("//"))
    text = text.drop_until([](char c) { return c == '\n' || c == '\r'; });
  return text;
}

/// Whether `rest` begins with an operator that binds more tightly than a sum.
static bool takesOperand(StringRef rest) {
  rest = skipBlanks(rest);
  return any_of(ArrayRef<StringRef>{"*", "floordiv", "ceildiv", "mod"},
                [&](StringRef name) { return rest.starts_with(name); });
}

std::optional<std::string> mlir::raddle::flattenAffineSums(StringRef text) {
  if (!text.contains("floordiv"))
    return std::nullopt;
  struct Group {
    size_t open;
    /// Whether it follows a plus, with only parentheses between.
    bool isAdded;
    /// The groups that it begins with, whose parentheses can go only with its.
    SmallVector<size_t> inner = {};
    bool followsGroup = false;
  };
  std::optional<std::string> flat;
  SmallVector<Group> groups;
  char previous = '\0';
  size_t lastQuotient = 0;
  size_t lastMinus = 0;
  for (StringRef rest = skipBlanks(text); !rest.empty();
       rest = skipBlanks(rest.substr(1))) {
    size_t at = text.size() - rest.size();
    char c = rest.front();
    if (c == '"') {
      for (rest = rest.substr(1); !rest.empty() && rest.front() != '"';)
        rest = rest.substr(rest.front() == '\\' ? 2 : 1);
    } else if (c == '-') {
      lastMinus = at;
    } else if (rest.starts_with("floordiv")) {
      lastQuotient = at;
    } else if (c == '(') {
      bool followsGroup = previous == '(' && groups.back().isAdded;
      groups.push_back({at, previous == '+' || followsGroup, {}, followsGroup});
    } else if (c == ')' && !groups.empty()) {
      Group group = groups.pop_back_val();
      if (group.isAdded && std::min(lastQuotient, lastMinus) > group.open &&
          !takesOperand(rest.substr(1))) {
        group.inner.append({group.open, at});
        if (group.followsGroup) {
          groups.back().inner = std::move(group.inner);
        } else {
          if (!flat)
            flat = text.str();
          for (size_t parenthesis : group.inner)
            (*flat)[parenthesis] = ' ';
        }
      }
    }
    previous = c;
  }
  return flat;
}
