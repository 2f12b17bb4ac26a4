#include "JsonFile.h"

#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;

static bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    inString ^= text[at] == '"';
    if (inString)
      at += text[at] == '\\';
    else if (text[at] == '[' || text[at] == '{')
      ++depth;
    else if (text[at] == ']' || text[at] == '}')
      --depth;
    if (depth > kMaxNesting)
      return true;
  }
  return false;
}

llvm::Expected<json::Value> raddle::parseJson(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createStringError(buffer.getError().message());
  StringRef text = (*buffer)->getBuffer();
  text.consume_front("\xef\xbb\xbf");
  if (nestsTooDeeply(text))
    return llvm::createStringError(
        "it is damaged: its brackets nest too deeply");
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return llvm::createStringError("it is damaged: " +
                                   llvm::toString(value.takeError()));
  return value;
}
