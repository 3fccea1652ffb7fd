// Keeps other processes, on any machine, from writing in a folder.
#pragma once

#include "runtime/support/File.h"

#include <chrono>

namespace voltaic::rt {

/// The lock is on the folder's file `.lock`, since NFS carries a file's lock to other machines but
/// not a folder's. Where the file system has no locks, the holder creates an empty file
/// `.lock.HOST.PID` instead.
class FolderLock {
public:
  /// `folder` must exist. The lock is not yet held.
  explicit FolderLock(const std::filesystem::path &folder);
  ~FolderLock();
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;

  /// Returns false if another process still holds the lock after `patience`. Throws if the holder
  /// is on another machine and has no real lock, since nothing can tell whether it is alive.
  bool take(std::chrono::milliseconds patience);

  /// The open folder, which stays valid if it is moved.
  const File &folder() const { return opened; }

  /// Whether any process holds the lock. It changes nothing in the folder.
  static bool isHeld(const std::filesystem::path &folder);

private:
  bool tryToTake();
  void withdraw();

  File opened;
  File file;
  /// The name of this process's `.lock.HOST.PID`, while there is one.
  std::string claim;
};

} // namespace voltaic::rt
