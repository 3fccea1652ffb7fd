#include "test/standin/kernel/HostCompiler.h"

#include "test/standin/Failure.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace voltaic::standin {
namespace {

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

constexpr const char *kPrelude = STANDIN_SOURCE_FOLDER "/kernel/Prelude.h";
constexpr const char *kAbi = STANDIN_SOURCE_FOLDER "/kernel/Abi.h";

std::string read(const fs::path &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

Command commandFor(Compile effort) {
  Command command{STANDIN_COMPILER, "-std=c++17", "-nostdinc", "-include", kPrelude};
  const auto add = [&](const Command &flags) {
    command.insert(command.end(), flags.begin(), flags.end());
  };
  add(effort == Compile::Quickly ? Command{"-O0", "-Xclang", "-disable-O0-optnone"}
                                 : Command{"-O1", "-fno-unroll-loops"});
  add({"-fpass-plugin=" STANDIN_PLUGIN, "-fno-exceptions", "-gline-tables-only"});
  add({"-ffp-contract=off", "-fno-math-errno"});
#ifdef __x86_64__
  add({"-mfma"});
#endif
  // Kernels read a vector where they wrote floats.
  add({"-fno-strict-aliasing"});
  // A register that was never written holds garbage too.
  add({"-ftrivial-auto-var-init=pattern"});
  add({"-fsanitize=address,array-bounds,bool,float-cast-overflow,integer-divide-by-zero",
       "-fsanitize=return,shift,signed-integer-overflow", "-fno-sanitize-recover=all",
       "-fsanitize-address-use-after-return=never", "-fno-sanitize-address-use-after-scope"});
  add({"-shared", "-fPIC", "-fvisibility=hidden", "-nostdlib", "-fuse-ld=lld", STANDIN_DRIVER});
  return command;
}

/// Returns whether it succeeded.
bool run(Command command, const fs::path &log) {
  std::vector<char *> arguments;
  for (std::string &argument : command)
    arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  // The sanitizer's allocator would slow the compiler down.
  std::vector<char *> environment;
  for (char **variable = environ; *variable; ++variable)
    if (!std::string_view(*variable).starts_with("LD_PRELOAD="))
      environment.push_back(*variable);
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0644);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    fail(kUnknown, "cannot start {}: {}", command[0], std::system_category().message(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      return false;
  return status == 0;
}

/// Files get their names only when whole, because tests that run side by side share the cache.
void compile(const std::string &source, Command command, const fs::path &library) {
  const auto sibling = [&](const std::string &extension) {
    return fs::path(library).replace_extension(extension);
  };
  const fs::path unfinished = sibling(fmt::format("{}.unfinished", getpid()));
  const fs::path log = sibling(fmt::format("{}.log", getpid()));

  fs::create_directories(library.parent_path());
  if (!(std::ofstream(unfinished) << source << std::flush))
    fail(kUnknown, "cannot write {}", unfinished.string());
  fs::rename(unfinished, sibling("cu"));

  command.insert(command.end(), {"-x", "c++", sibling("cu"), "-o", unfinished});
  const bool compiled = run(command, log);
  const std::string messages = read(log);
  fs::remove(log);
  if (!compiled)
    fail(kInvalidPtx, "the module does not compile for the host:\n{}", messages);
  fs::rename(unfinished, library);
}

} // namespace

void *compileAndLoad(const std::string &source, Compile effort) {
  const Command command = commandFor(effort);
  const std::string inputs = fmt::format("{}{}{}{}{}{}", __clang_version__, fmt::join(command, " "),
                                         read(STANDIN_PLUGIN), read(kAbi), read(kPrelude), source);
  const fs::path library =
      fmt::format("{}/{:016x}.so", STANDIN_CACHE_FOLDER, XXH3_64bits(inputs.data(), inputs.size()));
  if (!fs::exists(library))
    compile(source, command, library);

  void *loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loaded)
    fail(kInvalidPtx, "the module cannot be loaded: {}", dlerror());
  return loaded;
}

} // namespace voltaic::standin
