// Makes a program fail, and not succeed silently, when its output cannot be written.
#pragma once

namespace voltaic::rt {

/// If a standard stream is closed, the next file to be opened would take its number and receive
/// its text. This holds the number, in such a way that writing a result still fails.
void reserveStandardStreams();

/// Throws unless everything that was printed to stdout has been written.
void finishStandardOutput();

} // namespace voltaic::rt
