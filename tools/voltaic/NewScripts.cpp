// `init` and `extract`.
#include "compiler/driver/NewScripts.h"

#include "runtime/runs/RunFiles.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "tools/voltaic/Commands.h"

#include <llvm/Support/Program.h>

namespace voltaic::cli {
namespace {

Json describeTensors(const rt::Listing &listing) {
  Json tensors = Json::array();
  for (const rt::ListedTensor &listed : listing.tensors)
    tensors.push_back({{"name", listed.tensor.name},
                       {"type", listed.format->name},
                       {"shape", listed.tensor.shape}});
  return tensors;
}

void printTensors(const rt::Listing &listing) {
  std::vector<Cells> table;
  int64_t numbers = 0;
  for (const rt::ListedTensor &listed : listing.tensors) {
    table.push_back({listed.tensor.name, std::string(listed.format->name),
                     fmt::format("{}", listed.tensor.shape)});
    numbers += rt::elementCount(listed.tensor.shape);
  }
  // Files may list their tensors in any order, but people expect layer 10 after layer 9.
  std::ranges::sort(table, [](const Cells &left, const Cells &right) {
    return strverscmp(left[0].c_str(), right[0].c_str()) < 0;
  });
  printTable(table);
  printLine("{} with {} in {}", counted(std::ssize(table), "tensor"), counted(numbers, "number"),
            counted(std::ssize(listing.files), "file"));
}

} // namespace

void initCommand(const Flags &flags) {
  const fs::path &folder = flags.file;
  if (!folder.empty())
    rt::makeFolder(folder);
  const auto files = starterProject();
  for (const auto &[name, content] : files) {
    const fs::path file = folder / name;
    if (fs::exists(fs::symlink_status(file))) {
      printLine("kept {}, which exists", file.string());
    } else {
      rt::writeFile(file, content);
      printLine("created {}", file.string());
    }
  }
  std::string script;
  llvm::raw_string_ostream stream(script);
  llvm::sys::printArg(stream, (folder / files.front().first).string(), /*Quote=*/false);
  printLine("next: voltaic run {}", script);
}

void extractCommand(const Flags &flags) {
  const rt::Listing listing = rt::listWeights(flags.file);
  if (!flags.json)
    printTensors(listing);
  const auto [draft, output, refusal, failed] = extractScript(listing, flags.file, flags.output);
  if (!draft)
    (failed ? rt::printError : rt::warn)(
        fmt::format("no script is written for {}: {}", flags.file.string(), refusal));
  else if (!draft->guesses.empty())
    rt::warn(fmt::format("the weights do not tell all, so check these guesses in {}: {}",
                         output.string(), fmt::join(draft->guesses, ", ")));
  if (flags.json)
    printJson({{"tensors", describeTensors(listing)},
               {"architecture", draft ? Json(draft->architecture) : Json()},
               {"script", draft ? Json(output.string()) : Json()},
               {"guesses", draft ? Json(draft->guesses) : Json::array()}});
  else if (draft)
    printLine("wrote the {} to {}", draft->architecture, output.string());
  if (failed)
    throw ErrorsReported();
}

} // namespace voltaic::cli
