#include "compiler/pipeline/Link.h"

#include "compiler/pipeline/Manifest.h"
#include "compiler/target/cpu/Emit.h"
#include "compiler/target/cpu/Machine.h"
#include "runtime/abi/ManifestSection.h"
#include "runtime/abi/voltaic_abi.h"
#include "runtime/support/Bytes.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Signals.h>
#include <llvm/Support/xxhash.h>

LLD_HAS_DRIVER(elf)

namespace voltaic::pipeline {
namespace {

llvm::GlobalVariable *addConstant(llvm::Module &module, llvm::StringRef name,
                                  llvm::Constant *value) {
  auto *global = new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                          llvm::GlobalValue::InternalLinkage, value, name);
  global->setAlignment(llvm::Align(VOLTAIC_ALIGNMENT));
  return global;
}

/// Returns the address of the manifest, which follows the version numbers in the section.
llvm::Constant *addManifestSection(llvm::Module &module, llvm::StringRef manifest) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::GlobalVariable *section = addConstant(
      module, "manifest",
      llvm::ConstantStruct::getAnon(
          {builder.getInt32(VOLTAIC_ABI_VERSION), builder.getInt32(VOLTAIC_NUMERICS_VERSION),
           llvm::ConstantDataArray::getString(module.getContext(), manifest, false)}));
  section->setSection(kManifestSection);
  return llvm::ConstantExpr::getInBoundsGetElementPtr(builder.getInt8Ty(), section,
                                                      builder.getInt64(sizeof(ArtifactVersions)));
}

llvm::Constant *addEntryTable(llvm::Module &module, llvm::ArrayRef<schedule::Target> variants,
                              size_t entryCount) {
  llvm::IRBuilder<> types(module.getContext());
  auto *signature = llvm::FunctionType::get(types.getVoidTy(), types.getPtrTy(), false);
  std::vector<llvm::Constant *> entries;
  for (const schedule::Target &variant : variants)
    for (size_t entry = 0; entry < entryCount; ++entry)
      entries.push_back(llvm::Function::Create(signature, llvm::GlobalValue::ExternalLinkage,
                                               cpu::entrySymbol(variant, entry), module));
  auto *table = llvm::ArrayType::get(types.getPtrTy(), entries.size());
  return addConstant(module, "entries", llvm::ConstantArray::get(table, entries));
}

/// An object file that defines the query symbol and the `voltaic_library_v1_t` behind it.
std::string buildLibraryObject(llvm::ArrayRef<schedule::Target> variants, size_t entryCount,
                               llvm::StringRef manifest) {
  llvm::LLVMContext context;
  llvm::Module module("voltaic", context);
  llvm::IRBuilder<> builder(context);
  llvm::Constant *library = llvm::ConstantStruct::getAnon(
      {builder.getInt32(VOLTAIC_ABI_VERSION), builder.getInt32(VOLTAIC_NUMERICS_VERSION),
       addManifestSection(module, manifest), builder.getInt64(manifest.size()),
       addEntryTable(module, variants, entryCount)});

  auto *query =
      llvm::Function::Create(llvm::FunctionType::get(builder.getPtrTy(), false),
                             llvm::GlobalValue::ExternalLinkage, VOLTAIC_QUERY_SYMBOL, module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", query));
  builder.CreateRet(addConstant(module, "library", library));

  schedule::Target baseline = variants.back();
  baseline.features.clear();
  return cpu::generateCode(module, baseline, cpu::Output::Object);
}

} // namespace

UnlinkedCode::UnlinkedCode(schema::ManifestT manifest, llvm::ArrayRef<std::string> objects)
    : manifest(std::move(manifest)) {
  std::vector<llvm::NewArchiveMember> members;
  for (const std::string &object : objects)
    members.emplace_back(llvm::MemoryBufferRef(object, "part.o"));
  archive = llvm::cantFail(llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab,
                                                      llvm::object::Archive::K_GNU,
                                                      /*Deterministic=*/true, /*Thin=*/false))
                ->getBuffer();
}

/// The manifest comes first, where it is aligned, and the archive's size last.
std::string UnlinkedCode::pack() const {
  char size[sizeof(uint64_t)];
  llvm::support::endian::write64le(size, archive.size());
  return serialize(manifest).append(archive).append(size, sizeof size);
}

UnlinkedCode::UnlinkedCode(llvm::StringRef packed) {
  packed = packed.drop_back(sizeof(uint64_t));
  archive = packed.take_back(llvm::support::endian::read64le(packed.end()));
  schema::GetManifest(packed.data())->UnPackTo(&manifest);
}

llvm::Expected<std::string> linkLibrary(const UnlinkedCode &code,
                                        llvm::ArrayRef<schedule::Target> variants) {
  const std::string table =
      buildLibraryObject(variants, code.manifest.entries.size(), serialize(code.manifest));
  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("voltaic", folder))
    return llvm::createStringError("cannot make a temporary folder to link in: " + error.message());
  llvm::scope_exit cleanUp([&] {
    std::ignore = llvm::sys::fs::remove_directories(folder);
    // LLVM's temporary files bring handlers for signals. Even on a SIGHUP that `nohup` ignores,
    // those would later remove the handlers with which training saves before it stops.
    llvm::sys::unregisterHandlers();
  });

  // LLD would take a full disk for a fatal fault. Its output is about as large as its input.
  constexpr uint64_t kPaddingBytes = 64 << 10;
  const uint64_t needed = 2 * (table.size() + code.archive.size()) + kPaddingBytes;
  if (auto space = llvm::sys::fs::disk_space(folder);
      space && space->capacity > 0 && space->available < needed)
    return llvm::createStringError(
        fmt::format("linking needs {} in {}; make room there, or set TMPDIR to another disk",
                    rt::showBytes(needed), llvm::sys::path::parent_path(folder).str()));

  std::string output = (folder + "/artifact.so").str();
  std::vector<std::string> arguments{"ld.lld",
                                     "-shared",
                                     "--no-undefined",
                                     "--threads=1",
                                     "--eh-frame-hdr",
                                     "-znoexecstack",
                                     "--whole-archive",
                                     "-o",
                                     output};
  for (const auto &[name, bytes] : {std::pair("/table.o", &table), {"/code.a", &code.archive}}) {
    arguments.push_back((folder + name).str());
    if (llvm::Error error = llvm::writeToOutput(arguments.back(), [&](llvm::raw_ostream &file) {
          file << *bytes;
          return llvm::Error::success();
        }))
      return std::move(error);
  }

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  auto pointers =
      llvm::map_to_vector(arguments, [](const std::string &one) { return one.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return llvm::createStringError("linking failed: " + messages);
  auto linked = llvm::MemoryBuffer::getFile(output);
  if (!linked)
    return llvm::createFileError(output, linked.getError());
  std::string bytes = (*linked)->getBuffer().str();
  char checksum[sizeof(uint64_t)];
  llvm::support::endian::write64le(checksum, llvm::xxh3_64bits(bytes));
  return bytes.append(checksum, sizeof checksum).append(VOLTAIC_CHECKSUM_MARK);
}

} // namespace voltaic::pipeline
