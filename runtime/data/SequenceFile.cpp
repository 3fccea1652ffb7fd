#include "runtime/data/SequenceFile.h"

#include "runtime/data/Buckets.h"
#include "runtime/formats/TextFile.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

namespace voltaic::rt {
namespace {

std::string_view describeForm(SequenceList::Form form) {
  if (form == SequenceList::Form::Text)
    return "a text";
  return form == SequenceList::Form::Ids ? "a list of ids" : "a list of words";
}

std::vector<std::string_view> splitWords(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = text.find_first_not_of(kSpaces, start)) != std::string::npos;
       start += words.back().size())
    words.push_back(text.substr(start, text.find_first_of(kSpaces, start) - start));
  return words;
}

/// Splits UTF-8 into characters. CRLF and CR count as LF.
std::vector<std::string_view> splitCharacters(std::string_view text) {
  const auto continues = [](unsigned char byte) { return (byte & 0xC0) == 0x80; };
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    const size_t size =
        text.starts_with("\r\n")
            ? 2
            : std::find_if_not(text.begin() + 1, text.end(), continues) - text.begin();
    characters.push_back(text[0] == '\r' ? "\n" : text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

SequenceFile readTextColumn(const std::filesystem::path &file,
                            const schema::PreprocessingT &preprocessing,
                            const schema::DatasetT *dataset, Tokenizing tokenizing,
                            Warnings &warnings) {
  std::vector<std::string> expected = preprocessing.input_names;
  const auto expect = [&](const std::vector<std::string> &names) {
    expected.insert(expected.end(), names.begin(), names.end());
  };
  expect(preprocessing.target_names);
  if (dataset) {
    expect(dataset->target_cols);
    expect({dataset->text_col, dataset->label_col.empty() ? "label" : dataset->label_col});
    if (dataset->label_shift == schema::LabelShift::On)
      fail("`shift_labels` needs a label for each token, which a table such as {} cannot hold",
           file.string());
  } else if (preprocessing.input_names.empty()) {
    expect({"text"});
  }
  SequenceFile result{{file.string(), tokenizing},
                      std::make_unique<Sheet>(file, expected, warnings, Sheet::Content::Text)};
  Sheet &sheet = *result.sheet;
  const Layout layout = dataset ? chooseTextLayout(sheet, *dataset, warnings)
                                : chooseInputs(sheet, preprocessing, 1, warnings);
  result.targets = layout.targets;
  result.sequences.names = namesOf(sheet, layout.inputs);
  result.sequences.columnUses = usesOf(sheet, layout);
  const size_t column = layout.inputs.front();
  sheet.forEachRow([&](const Record &row) {
    if (!isUtf8(row.cells[column]))
      sheet.failAt(row, column, "the text is not UTF-8; save the file as \"CSV UTF-8\"");
    result.sequences.addText(row.line, row.cells[column]);
  });
  return result;
}

} // namespace

bool namesJsonLines(const std::filesystem::path &file) {
  const std::string extension = toLowerCase(file.extension().string());
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
}

void failAtRepeatedTokens(const std::string &origin) {
  fail("every label in {} is the token at its own place, so the model would learn to copy its "
       "input; give the dataset `shift_labels true` to predict each label from the tokens before "
       "it, or `shift_labels false` to take the labels as they stand",
       origin);
}

size_t SequenceList::beginRow(int64_t line, Form rowForm, size_t length) {
  if (length == 0)
    fail("{}:{}: the sequence is empty; fill it in or remove the row", origin, line);
  if (!lines.empty() && rowForm != form)
    fail("{}:{}: this row has {}, but line {} has {}; give every row the same kind", origin, line,
         describeForm(rowForm), lines.front(), describeForm(form));
  const size_t most = tokenizing.longest > 0 ? tokenizing.longest : kMaxSequenceLength;
  if (length > most && !tokenizing.truncates) {
    if (length > kMaxSequenceLength)
      fail("{}:{}: the sequence has {} tokens, but the limit is {}; split the row, or cut it to "
           "the last of `buckets` with `truncate true`",
           origin, line, length, kMaxSequenceLength);
    fail("{}:{}: the sequence has {} tokens, but the longest bucket holds {}; compile with "
         "`buckets` that reach {}, or with `truncate true` to cut such rows",
         origin, line, length, most, length);
  }
  form = rowForm;
  lines.push_back(line);
  return lengths.emplace_back(std::min(length, most));
}

void SequenceList::addPiece(std::string piece) {
  const auto [entry, isNew] = placeOfPiece.try_emplace(std::move(piece), pieces.size());
  if (isNew)
    pieces.push_back(entry->first);
  tokens.push_back(entry->second);
}

size_t SequenceList::addText(int64_t line, std::string text) {
  // A table's cells are normalized in the same way, so both formats give the same tokens.
  text = withPlainSpaces(composed(std::move(text)));
  const std::vector<std::string_view> parts =
      tokenizing.splitsWords ? splitWords(text) : splitCharacters(text);
  for (const std::string_view part :
       std::span(parts).first(beginRow(line, Form::Text, parts.size())))
    addPiece(std::string(part));
  return parts.size();
}

size_t SequenceList::addWords(int64_t line, std::span<const std::string> words) {
  for (const std::string &word : words.first(beginRow(line, Form::Words, words.size())))
    addPiece(composed(word));
  return words.size();
}

size_t SequenceList::addIds(int64_t line, std::span<const int32_t> ids) {
  std::ranges::copy(ids.first(beginRow(line, Form::Ids, ids.size())), std::back_inserter(tokens));
  return ids.size();
}

SequenceFile readSequenceFile(const std::filesystem::path &file,
                              const schema::PreprocessingT &preprocessing,
                              const schema::DatasetT *dataset, Tokenizing tokenizing,
                              Warnings &warnings) {
  SequenceFile result = namesJsonLines(file)
                            ? readJsonLines(file, preprocessing, dataset, tokenizing)
                            : readTextColumn(file, preprocessing, dataset, tokenizing, warnings);
  if (result.sequences.lines.empty())
    fail("{} has no rows of data", file.string());
  return result;
}

} // namespace voltaic::rt
