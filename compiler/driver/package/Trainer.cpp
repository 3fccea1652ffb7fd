#include "compiler/driver/package/Trainer.h"

#include "runtime/abi/Appended.h"
#include "runtime/exec/Elf.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"

namespace voltaic::driver {
namespace {

/// The libraries that the executable loads besides the C library, as they had no static form.
constexpr std::string_view kTrainerNeeds = VOLTAIC_TRAINER_NEEDS;

std::string readBareTrainer() {
  const fs::path file =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "voltaic-trainer";
  if (!fs::exists(file))
    rt::fail("`--exe` copies {}, which is missing; build or install Voltaic again", file.string());
  return rt::readFile(file);
}

/// An ELF file of any type names its architecture in the same place.
std::string_view machineOf(std::string_view file) {
  return file.substr(offsetof(Elf64_Ehdr, e_machine), sizeof(Elf64_Half));
}

} // namespace

void writeTrainer(mlir::ModuleOp graph, const schema::ProgramT &program,
                  const pipeline::Options &target, const fs::path &output) {
  if (fs::exists(output) && !fs::is_regular_file(output))
    rt::fail<rt::UsageError>("{} is no file, and is in the way of the program; name that with `-o`",
                             output.string());
  if (fs::exists(output) && fs::file_size(output) > 0 && !rt::startsWith(output, ELFMAG))
    rt::fail("{} is no program, and is in the way; move it, or choose another name with `-o`",
             output.string());
  if (target.kernels == schema::Kernels::OneDnn)
    rt::fail<rt::UsageError>("`--exe` cannot hold oneDNN; leave out `--kernels onednn`");
  if (program.ranks > 1)
    rt::fail<rt::UsageError>("`--exe` cannot hold MPI; for `--ranks`, compile a library");
  std::string trainer = readBareTrainer();
  const std::string library = orThrow(pipeline::compile(graph, program, target)).sharedObject;
  if (machineOf(library) != machineOf(trainer))
    rt::fail<rt::UsageError>("`--exe` copies this machine's runtime, so it cannot be for `{}`; "
                             "compile a library, and use `voltaic-rt` there",
                             target.cpuTarget);

  rt::AtomicFile file(output);
  file.write(withArtifact(std::move(trainer), library));
  // Whoever may read the file may run it.
  const auto readers = fmt::underlying(fs::status(file.path()).permissions()) & 0444;
  fs::permissions(file.path(), static_cast<fs::perms>(readers >> 2), fs::perm_options::add);
  file.commit();
  if (!kTrainerNeeds.empty())
    rt::warn(fmt::format("the program needs {} wherever it runs, as the system that built Voltaic "
                         "had no static form of them",
                         kTrainerNeeds));
}

} // namespace voltaic::driver
