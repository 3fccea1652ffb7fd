#include "lang/Ast.h"

#include <fmt/format.h>

namespace voltaic::lang {
namespace {

std::string show(const ExprPtr &expr) { return expr ? dump(*expr) : "_"; }
std::string show(const Identifier &name) { return name.text; }
std::string show(const Field &field) {
  return fmt::format("({} {})", field.name.text, field.type.text);
}

std::string show(const Argument &argument) {
  return (argument.keyword.text.empty() ? "" : argument.keyword.text + "=") + show(argument.value);
}

std::string show(const Parameter &parameter) {
  return (parameter.isRest ? "*" : "") + parameter.name.text +
         (parameter.defaultValue ? "=" + show(parameter.defaultValue) : "");
}

std::string show(const Subscript &subscript) {
  if (subscript.kind == Subscript::Kind::Ellipsis)
    return "...";
  if (subscript.kind == Subscript::Kind::Index)
    return show(subscript.start);
  return fmt::format("(slice {} {} {})", show(subscript.start), show(subscript.stop),
                     show(subscript.step));
}

std::string show(const Iteration &iteration) {
  std::string variables;
  for (const Identifier &variable : iteration.variables)
    variables += variable.text + " ";
  return fmt::format("{}in {}{}", variables, show(iteration.source),
                     iteration.end ? ".." + show(iteration.end) : "");
}

/// The items, each after a space.
template <typename Item>
std::string show(const std::vector<Item> &items) {
  std::string text;
  for (const Item &item : items)
    text += " " + show(item);
  return text;
}

/// The parts, each after a space.
template <typename... Parts>
std::string spaced(const Parts &...parts) {
  return (... + (" " + show(parts)));
}

class Printer {
public:
  std::string text;

  void block(const Block &statements) {
    for (const Stmt &statement : statements) {
      kind_ = kindName(statement);
      std::visit(*this, statement.node);
    }
  }

  void operator()(const Declare &node) { header(spaced(node.name, node.value)); }
  void operator()(const Assign &node) { header(show(node.targets) + spaced(node.value)); }
  void operator()(const CallStmt &node) { header(spaced(node.call)); }
  void operator()(const Print &node) { header(spaced(node.value)); }
  void operator()(const Return &node) { header(node.value ? spaced(node.value) : ""); }
  void operator()(const Loop &node) { header(spaced(node.count), {}, node.body); }
  void operator()(const For &node) { header(spaced(node.iteration), {}, node.body); }
  void operator()(const Dataset &node) { header(spaced(node.name), node.properties); }
  void operator()(const Train &node) { header(spaced(node.model, node.dataset), node.properties); }
  void operator()(const Save &node) { header(spaced(node.value, node.path)); }
  void operator()(const Load &node) { header(spaced(node.model, node.path)); }
  void operator()(const InferFile &node) { header(spaced(node.model, node.input, node.output)); }
  void operator()(const InferRows &node) { header(spaced(node.model), node.rows); }
  void operator()(const Generate &node) { header(spaced(node.model), node.properties); }
  void operator()(const Struct &node) { header(spaced(node.name) + show(node.fields)); }
  void operator()(const Import &node) { header(fmt::format(" {:?}", node.path)); }

  void operator()(const Setting &node) {
    header(spaced(node.property.key) + show(node.property.values));
  }

  void operator()(const Function &node) {
    header(spaced(node.name) + show(node.parameters), {}, node.body);
  }

  void operator()(const Model &node) {
    header(spaced(node.name) + show(node.parameters), node.properties, node.body);
  }

  void operator()(const If &node) {
    for (const Branch &branch : node.branches) {
      header(spaced(branch.condition), {}, branch.body);
      kind_ = "elif";
    }
    kind_ = "else";
    if (!node.otherwise.empty())
      header("", {}, node.otherwise);
  }

private:
  void line(std::string_view head, std::string_view rest) {
    text += fmt::format("{:{}}{}{}\n", "", 2 * depth_, head, rest);
  }

  void header(std::string_view rest, const Properties &properties = {}, const Block &body = {}) {
    line(kind_, rest);
    ++depth_;
    for (const Property &property : properties)
      line("." + property.key.text, show(property.values));
    block(body);
    --depth_;
  }

  std::string_view kind_;
  int depth_ = 0;
};

} // namespace

std::string dump(const Expr &expr) {
  auto form = [](std::string_view head, const std::string &rest) {
    return fmt::format("({}{})", head, rest);
  };
  return std::visit(
      Overloaded{
          [](const IntLiteral &node) { return fmt::to_string(node.value); },
          [](const FloatLiteral &node) { return fmt::format("{:#}", node.value); },
          [](const BoolLiteral &node) { return fmt::to_string(node.value); },
          [](const StringLiteral &node) { return fmt::format("{:?}", node.value); },
          [](const Name &node) { return node.text; },
          [&](const Unary &node) { return form(spelling(node.op), spaced(node.operand)); },
          [&](const Binary &node) {
            return form(spelling(node.op), spaced(node.left, node.right));
          },
          [&](const Conditional &node) {
            return form("if", spaced(node.condition, node.whenTrue, node.whenFalse));
          },
          [&](const Call &node) {
            return form("call", spaced(node.callee) + show(node.arguments));
          },
          [&](const Member &node) { return form(".", spaced(node.object, node.name)); },
          [&](const Index &node) {
            return form("index", spaced(node.object) + show(node.subscripts));
          },
          [&](const List &node) { return form("list", show(node.items)); },
          [&](const Comprehension &node) {
            return form("for", spaced(node.iteration, node.item) +
                                   (node.condition ? " if" + spaced(node.condition) : ""));
          },
      },
      expr.node);
}

std::string dump(const Program &program) {
  Printer printer;
  printer.block(program.statements);
  return printer.text;
}

} // namespace voltaic::lang
