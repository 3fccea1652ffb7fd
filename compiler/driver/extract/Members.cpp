#include "compiler/driver/extract/Members.h"

#include "lang/Lexer.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/ranges.h>

#include <regex>

namespace voltaic::extract {
namespace {

constexpr size_t kMaxPathBytes = 300;
constexpr unsigned kMaxIndex = 1000;

std::vector<std::string> partsOf(const std::string &path) {
  static const std::regex part("[A-Za-z]\\w*|0|[1-9]\\d{0,2}");
  if (path.size() > kMaxPathBytes)
    rt::fail("the name {} has more than {} bytes", rt::excerpt(path), kMaxPathBytes);
  std::vector<std::string> parts;
  for (size_t begin = 0, end = 0; (end = path.find('.', begin)) != path.npos; begin = end + 1)
    if (!std::regex_match(parts.emplace_back(path, begin, end - begin), part))
      rt::fail("{} in its tensors' names is neither a name that starts with a letter nor a number "
               "below {}; rename them",
               rt::excerpt(parts.back()), kMaxIndex);
  return parts;
}

std::string memberFor(const std::string &part) { return lang::isKeyword(part) ? part + "_" : part; }

} // namespace

void Members::add(const std::string &path, std::string expression) {
  Members *place = this;
  for (const std::string &part : partsOf(path)) {
    const auto index = rt::parseNumber<unsigned>(part);
    place = index ? &place->numbered[*index] : &place->named[part];
  }
  place->layer = std::move(expression);
}

std::string Members::reach(const std::string &path) const {
  std::string way;
  const auto enter = [&](const std::string &member) { way += (way.empty() ? "" : ".") + member; };
  const Members *place = this;
  for (const std::string &part : partsOf(path)) {
    if (const auto index = rt::parseNumber<unsigned>(part)) {
      if (place == this || !place->isList())
        enter("_items");
      way += fmt::format("[{}]", *index);
      place = &place->numbered.at(*index);
    } else {
      enter(memberFor(part));
      place = &place->named.at(part);
    }
  }
  if (place == this || !place->named.empty() || !place->numbered.empty())
    enter("_body");
  return way;
}

std::string Members::list(Holders &holders) const {
  std::vector<std::string> items(numbered.rbegin()->first + 1, "none");
  for (const auto &[index, item] : numbered)
    items[index] = item.value(holders);
  return fmt::format("[{}]", fmt::join(items, items.size() > 3 ? ",\n        " : ", "));
}

/// A member that starts with `_` adds nothing to a path.
std::string Members::lines(Holders &holders) const {
  std::string text = layer.empty() ? "" : fmt::format("    _body = {}\n", layer);
  if (!numbered.empty())
    text += fmt::format("    _items = {}\n", list(holders));
  for (const auto &[name, member] : named)
    text += fmt::format("    {} = {}\n", memberFor(name), member.value(holders));
  return text;
}

std::string Members::value(Holders &holders) const {
  if (isList())
    return list(holders);
  if (named.empty() && numbered.empty())
    return layer;
  const std::string members = lines(holders);
  const std::string call = fmt::format("_group_{}()", holders.size() + 1);
  holders.push_back(fmt::format("model {}\n{}\n", call, members));
  return call;
}

std::string Members::declareNet() const {
  Holders holders;
  const std::string members = lines(holders);
  return fmt::format("{}model net\n{}", fmt::join(holders, ""), members);
}

} // namespace voltaic::extract
