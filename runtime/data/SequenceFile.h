// Reads sequences of differing lengths, from JSON Lines or from a column of a table.
#pragma once

#include "runtime/data/Columns.h"

#include <unordered_map>

namespace voltaic::rt {

bool namesJsonLines(const std::filesystem::path &file);

/// Throws an error that asks for `shift_labels`. A causal model predicts each label from the tokens
/// before it, but its rows are often stored with each label at its own token.
[[noreturn]] void failAtRepeatedTokens(const std::string &origin);

/// How sequences become tokens.
struct Tokenizing {
  bool splitsWords = false;
  /// The length of the longest bucket, or 0 if the buckets are yet to be chosen.
  int64_t longest = 0;
  bool truncates = false;
};

/// The sequences of one source, end to end, before they are numbered as in training.
class SequenceList {
public:
  enum class Form { Ids, Text, Words };

  SequenceList(std::string origin, Tokenizing tokenizing)
      : origin(std::move(origin)), tokenizing(tokenizing) {}

  /// Each of these returns the row's length before any truncation. Text must be valid UTF-8.
  size_t addText(int64_t line, std::string text);
  size_t addWords(int64_t line, std::span<const std::string> words);
  size_t addIds(int64_t line, std::span<const int32_t> ids);

  std::string origin;
  /// The name of the column or key that the sequences came from, if it has one.
  std::vector<std::string> names;
  /// The `column_uses` of a table that is trained on.
  std::string columnUses;
  Form form = Form::Ids;
  std::vector<int64_t> lines;
  std::vector<int32_t> lengths;
  /// The tokens are ids, or else indices in `pieces`.
  std::vector<int32_t> tokens;
  /// The characters or words, in the order in which they first appear.
  std::vector<std::string> pieces;

private:
  /// Returns how many of the tokens to keep.
  size_t beginRow(int64_t line, Form rowForm, size_t length);
  void addPiece(std::string piece);

  Tokenizing tokenizing;
  std::unordered_map<std::string, int32_t> placeOfPiece;
};

struct SequenceFile {
  SequenceList sequences;
  /// Holds the targets, with a row for each sequence, or else for each label that counts.
  std::unique_ptr<Sheet> sheet = nullptr;
  Columns targets = {};
  /// If each token has a label, whether that label counts (is not ignored). Otherwise it is empty.
  std::vector<bool> counts = {};
};

/// Finds the columns by the names in `preprocessing`, or else by the properties of `dataset`.
/// Without a dataset, as in inference, it reads no targets.
SequenceFile readSequenceFile(const std::filesystem::path &file,
                              const schema::PreprocessingT &preprocessing,
                              const schema::DatasetT *dataset, Tokenizing tokenizing,
                              Warnings &warnings);

/// The part of `readSequenceFile` that reads JSON Lines.
SequenceFile readJsonLines(const std::filesystem::path &file,
                           const schema::PreprocessingT &preprocessing,
                           const schema::DatasetT *dataset, Tokenizing tokenizing);

} // namespace voltaic::rt
