// libcsv cuts the cells, but finding the separator, the header and the columns is our own work.
#include "runtime/data/Columns.h"
#include "test/fuzz/MemoryFile.h"

namespace voltaic::fuzz {
namespace {

/// Reads the file as `infer` does, for a model of the columns `a` and `b` in `id,a,b,y`.
std::vector<int64_t> linesOfRows(const std::filesystem::path &file, rt::Sheet::Content content) {
  schema::PreprocessingT preprocessing;
  preprocessing.input_names = {"a", "b"};
  preprocessing.column_uses = "-iit";
  rt::Warnings warnings;
  rt::Sheet sheet(file, preprocessing.input_names, warnings, content);
  const rt::Layout layout = rt::chooseInputs(sheet, preprocessing, 2, warnings);
  require(layout.inputs.size() == 2 && layout.inputs[0] != layout.inputs[1] &&
              std::ranges::max(layout.inputs) < sheet.columns(),
          "each input has a column of its own");
  std::vector<int64_t> lines;
  sheet.forEachRow([&](const rt::Record &row) {
    require(row.cells.size() >= sheet.columns(), "a row has every column");
    require(lines.empty() || lines.back() < row.line, "the rows come in order");
    lines.push_back(row.line);
    if (content == rt::Sheet::Content::Values)
      for (const size_t column : layout.inputs)
        sheet.number(row, column);
  });
  return lines;
}

} // namespace

std::vector<std::string> seeds() {
  return {"id,a,b,y\n7,1.5,-2,0\n8,3,4e1,1\n",
          "\uFEFFTitle;;\r\n;;\r\nB;a;note\r\n1,5;2;\"one; two\"\r\n",
          "1\t2\n3\t4\n",
          "Year,2024\n\nid,a,b,y\nann,1,2,yes\nbob,3,4,no\n",
          ",a,b\n0,1,2\n1,3,4",
          "a|b\nsome words|more words\n"};
}

bool accepts(std::string_view bytes) {
  const MemoryFile file(bytes);
  bool accepted = false;
  for (const auto content : {rt::Sheet::Content::Values, rt::Sheet::Content::Text})
    accepted |=
        file.tryTo([&](const auto &path) { return linesOfRows(path, content); }).has_value();
  return accepted;
}

} // namespace voltaic::fuzz
