#include "View.h"

#include <algorithm>
#include <cmath>

using namespace raddle_runtime;

bool View::isEmpty() const { return std::ranges::count(sizes, 0) != 0; }

bool View::isDense() const {
  int64_t expected = 1;
  for (size_t dim = sizes.size(); dim-- > 0; expected *= sizes[dim])
    if (sizes[dim] != 1 && strides[dim] != expected)
      return isEmpty();
  return true;
}

int64_t View::countBytes() const {
  int64_t bytes = elementBytes;
  for (int64_t size : sizes)
    bytes *= size;
  return bytes;
}

std::pair<char *, char *> View::getExtent() const {
  if (isEmpty())
    return {data, data};
  std::pair extent(data, data + elementBytes);
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    (strides[dim] < 0 ? extent.first : extent.second) +=
        (sizes[dim] - 1) * strides[dim] * elementBytes;
  return extent;
}

bool View::hasExtent() const {
  double elements = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    elements += static_cast<double>(sizes[dim] - 1) *
                std::abs(static_cast<double>(strides[dim]));
  return elements * static_cast<double>(elementBytes) < 0x1p60;
}

bool View::extentMeets(const View &other) const {
  auto [begin, end] = getExtent();
  auto [otherBegin, otherEnd] = other.getExtent();
  return std::max(begin, otherBegin) < std::min(end, otherEnd);
}

void View::setDenseStrides() {
  int64_t stride = 1;
  for (size_t dim = sizes.size(); dim-- > 0; stride *= sizes[dim])
    strides[dim] = stride;
}

std::string View::formatShape() const {
  std::string text;
  for (int64_t size : sizes)
    text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}
