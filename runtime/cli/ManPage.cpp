#include "runtime/cli/ManPage.h"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include <span>

namespace voltaic::rt {
namespace {

using Names = std::vector<std::string>;

std::vector<const CLI::Option *> shownOptions(const CLI::App &command) {
  return command.get_options(
      [](const CLI::Option *option) { return !option->get_group().empty(); });
}

std::vector<const CLI::App *> shownCommands(const CLI::App &parent) {
  return parent.get_subcommands([](const CLI::App *child) { return !child->get_group().empty(); });
}

Names spellingsOf(const CLI::Option &option) {
  Names spellings;
  for (const std::string &name : option.get_snames())
    spellings.push_back("-" + name);
  for (const std::string &name : option.get_lnames())
    spellings.push_back("--" + name);
  return spellings;
}

bool takesValue(const CLI::Option &option) { return option.get_items_expected_max() > 0; }

/// Returns an option's allowed values, which CLI11 lists in its type as `TEXT:{a,b}` or `a|b`.
Names choicesOf(const CLI::Option &option) {
  const std::string type = option.get_type_name();
  if (const size_t open = type.find('{'); open != std::string::npos)
    return CLI::detail::split(type.substr(open + 1, type.find('}', open) - open - 1), ',');
  return type.find('|') == std::string::npos ? Names() : CLI::detail::split(type, '|');
}

/// Returns nothing where a file or a free value is expected, so that the shell offers files.
Names completionsOf(const CLI::App &program, std::span<const std::string> before,
                    std::string_view partial) {
  const CLI::App *command = &program;
  for (const std::string &word : before)
    for (const CLI::App *child : shownCommands(*command))
      if (child->check_name(word))
        command = child;

  Names names;
  for (const CLI::Option *option : shownOptions(*command)) {
    const Names spellings = spellingsOf(*option);
    if (!before.empty() && takesValue(*option) && std::ranges::count(spellings, before.back()))
      return choicesOf(*option);
    if (partial.starts_with('-'))
      names.insert(names.end(), spellings.begin(), spellings.end());
  }
  for (const CLI::App *child : shownCommands(*command))
    names.push_back(child->get_name());
  return names;
}

/// Escapes text for roff, and makes what stands in backticks bold.
std::string toRoff(std::string_view text) {
  // The zero-width escape keeps roff from reading a leading dot as a command.
  std::string roff = "\\&";
  bool isBold = false;
  for (const char character : text) {
    if (character == '`')
      roff += std::exchange(isBold, !isBold) ? "\\fR" : "\\fB";
    else if (character == '\n')
      roff += "\n.br\n\\&";
    else if (character == '-' || character == '\\')
      roff += character == '-' ? "\\-" : "\\e";
    else
      roff += character;
  }
  return roff;
}

std::string valueNameOf(const CLI::Option &option) {
  if (const Names choices = choicesOf(option); !choices.empty())
    return fmt::format("{}", fmt::join(choices, "|"));
  return option.get_type_name().substr(0, option.get_type_name().find(':'));
}

void printCommands(const CLI::App &parent, const std::string &path) {
  for (const CLI::App *command : shownCommands(parent)) {
    const std::string name = path + " " + command->get_name();
    fmt::print(".SS \"{}\"\n{}\n", toRoff(name), toRoff(command->get_description()));
    for (const CLI::Option *option : shownOptions(*command)) {
      if (option == command->get_help_ptr())
        continue;
      std::string term = takesValue(*option) ? valueNameOf(*option) : "";
      if (option->nonpositional())
        term = fmt::format("`{}`{}{}", fmt::join(spellingsOf(*option), "`, `"),
                           term.empty() ? "" : " ", term);
      const std::string given = option->get_default_str();
      fmt::print(".TP\n{}\n{}{}\n", toRoff(term), toRoff(option->get_description()),
                 given.empty() ? "" : " (default: " + toRoff(given) + ")");
    }
    printCommands(*command, name);
  }
}

void printManual(const CLI::App &program) {
  const std::string &name = program.get_name();
  fmt::print(".TH {} 1 \"\" \"Voltaic {}\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n"
             ".SH SYNOPSIS\n.B {}\nCOMMAND [ARGUMENT...]\n",
             name, VOLTAIC_VERSION, name, program.get_description(), name);
  if (!program.get_footer().empty())
    fmt::print(".PP\n{}\n", toRoff(program.get_footer()));
  fmt::print(".SH COMMANDS\n");
  printCommands(program, name);
  fmt::print(".SH \"EXIT STATUS\"\n0 for success, 1 for a failure, 2 for bad usage.\n"
             ".SH \"SEE ALSO\"\nThe whole manual, and examples, are in share/doc/voltaic.\n");
}

} // namespace

bool printManPageOrCompletions(const CLI::App &program, const Names &arguments) {
  if (arguments == Names{"--manual"}) {
    printManual(program);
    return true;
  }
  if (arguments.size() < 2 || arguments.front() != "--complete")
    return false;
  const std::string &partial = arguments.back();
  for (const std::string &name :
       completionsOf(program, std::span(arguments).subspan(1, arguments.size() - 2), partial))
    if (name.starts_with(partial))
      fmt::print("{}\n", name);
  return true;
}

} // namespace voltaic::rt
