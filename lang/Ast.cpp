#include "lang/Ast.h"

#include <array>

namespace voltaic::lang {

std::string_view spelling(UnaryOp op) { return op == UnaryOp::Negate ? "-" : "not"; }

std::string_view spelling(BinaryOp op) {
  constexpr std::array kSpellings{"+",  "-", "*",  "/",  "%",  "**",  "@", "<",
                                  "<=", ">", ">=", "==", "!=", "and", "or"};
  static_assert(kSpellings.size() == static_cast<size_t>(BinaryOp::Or) + 1);
  return kSpellings.at(static_cast<size_t>(op));
}

std::string_view kindName(const Stmt &statement) {
  constexpr std::array kNames{"declare", "assign",   "call",   "print",  "return",
                              "if",      "loop",     "for",    "fn",     "model",
                              "dataset", "train",    "save",   "load",   "infer",
                              "infer",   "generate", "struct", "import", "setting"};
  static_assert(kNames.size() == std::variant_size_v<Stmt::Node>);
  return kNames.at(statement.node.index());
}

std::vector<const Expr *> operandsOf(const Expr &expr) {
  std::vector<const Expr *> operands;
  auto add = [&](const auto &...parts) { (operands.push_back(parts.get()), ...); };
  std::visit(
      Overloaded{
          [&](const Unary &node) { add(node.operand); },
          [&](const Binary &node) { add(node.left, node.right); },
          [&](const Conditional &node) { add(node.whenTrue, node.condition, node.whenFalse); },
          [&](const Member &node) { add(node.object); },
          [&](const Call &node) {
            add(node.callee);
            for (const Argument &argument : node.arguments)
              add(argument.value);
          },
          [&](const Index &node) {
            add(node.object);
            for (const Subscript &subscript : node.subscripts)
              add(subscript.start, subscript.stop, subscript.step);
          },
          [&](const List &node) {
            for (const ExprPtr &item : node.items)
              add(item);
          },
          [&](const Comprehension &node) {
            add(node.item, node.iteration.source, node.iteration.end, node.condition);
          },
          [](const auto &) {},
      },
      expr.node);
  std::erase(operands, nullptr);
  return operands;
}

std::vector<const Block *> blocksOf(const Stmt &statement) {
  std::vector<const Block *> blocks;
  std::visit(Overloaded{
                 [&](const If &node) {
                   for (const Branch &branch : node.branches)
                     blocks.push_back(&branch.body);
                   blocks.push_back(&node.otherwise);
                 },
                 [&](const auto &node) {
                   if constexpr (requires { node.body; })
                     blocks.push_back(&node.body);
                 },
             },
             statement.node);
  return blocks;
}

} // namespace voltaic::lang
