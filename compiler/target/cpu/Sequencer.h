// Writes the code that runs the ops of a plan in order: loops for scans and regions, and a launch
// for each group. The host code and the kernel of a region are both made of it.
#pragma once

#include "compiler/target/cpu/Symbols.h"
#include "compiler/target/cpu/TilePosition.h"

namespace voltaic::cpu {

/// A pointer that the code holds, and a number of bytes that is known when compiling.
struct Address {
  mlir::Value base;
  int64_t offset = 0;

  Address advanced(int64_t bytes) const { return {base, offset + bytes}; }
};

class Sequencer {
public:
  Sequencer(mlir::Block &function, mlir::Location location, Symbols &symbols)
      : symbols(symbols), b(location, &function, function.end()) {}
  virtual ~Sequencer() = default;

protected:
  /// One tile of a region. Each size of tile gets code of its own.
  struct Tile {
    TilePosition position;
    vt::Shape sizes = {};
  };
  /// The memory of a block's temporaries, and for a region's body the tile that is running.
  struct Scope {
    Pointer arena;
    Tile tile;
  };

  struct Launch {
    mlir::Operation *op;
    mlir::LLVM::LLVMFuncOp kernel;
    int64_t tiles;
    int64_t scratchBytes;
    llvm::SmallVector<Address> arguments;
    /// How often the kernel can halve a tile.
    size_t halvings = 0;
  };
  /// These two may be put off until `flush`, which precedes all other code that has an effect.
  virtual void launch(const Launch &launch) = 0;
  virtual void clearWord(Address word);
  virtual void flush() {}
  virtual void runGroup(vt::GroupOp group);
  /// Runs the tiles one after another.
  virtual void runRegion(vt::RegionOp region);

  void runBlock(mlir::Block &block, Scope scope);
  /// Runs tile `number` of those into which `region` divides `whole`. If the region has a band,
  /// `ignoresBand` says whether the tile takes all its columns anyway.
  void runTile(vt::RegionOp region, const Tile &whole, mlir::Value number, Pointer arena,
               mlir::Value ignoresBand);
  /// Runs `attempt`, and runs it again without the band if one of its tiles has raised a guard.
  void runGuarded(vt::RegionOp region, llvm::function_ref<void(mlir::Value ignoresBand)> attempt);
  /// What the tiles of `region` divide: the running tile of the region around it, if any.
  Tile wholeOf(vt::RegionOp region);

  /// Makes room for the arguments of any kernel that `root` launches.
  void reserveArguments(mlir::Operation *root);
  /// Fills `arguments`.
  void pass(llvm::ArrayRef<Address> addresses);
  /// Stores `position` where a kernel can read it, and returns that place.
  Address share(const TilePosition &position);
  /// The address of a tensor's first element. If only a tile of it exists, that address may lie
  /// before the tile's memory.
  Address addressOf(mlir::Value tensor);
  Pointer placeOf(mlir::Value tensor);
  Pointer workspaceOf(mlir::Operation *op);

  Symbols &symbols;
  CodeBuilder b;
  mlir::Value arguments;
  llvm::DenseMap<mlir::Value, Pointer> places;
  /// A state's address is computed at each use, as thousands of live values would stall LLVM.
  Pointer state;
  llvm::DenseMap<mlir::Value, int64_t> stateOffsetOf;

private:
  Pointer pointerTo(Address address) { return b.advance({address.base}, address.offset); }
  Address workspaceAddressOf(mlir::Operation *op);
  void runScan(vt::ScanOp scan);
  /// Emits `visit` for each size that `tile` can have along the loops from `loop` on.
  void forEachSize(vt::RegionOp region, const Tile &whole, Tile tile, size_t loop,
                   llvm::function_ref<void(Tile)> visit);
  Range visibleColumns(vt::RegionOp region, const Tile &tile, mlir::Value ignoresBand);

  llvm::DenseMap<mlir::Block *, Scope> scopes;
  Pointer positionSlots;
  /// A stack slot for each region with a band, which tells whether a guard was raised.
  llvm::DenseMap<mlir::Operation *, Pointer> raisedSlots;
};

} // namespace voltaic::cpu
