# hold.sh TARGET CODE RUNTIME...: each program in this folder, compiled for TARGET and trained by
# RUNTIME, ends on the fingerprint in its first line. The manifest must name CODE as what ran, or
# $INT8_CODE for a program in int8, if that is set. $ONLY may give the beginning of the names.
set -ex
for source in "$(dirname "$0")/${ONLY:-}"*.vt; do
  name=$(basename "$source" .vt)
  code=$2
  [[ $name != int8-* ]] || code=${INT8_CODE:-$2}
  voltaic compile "$source" --cpu-target "$1" -o "$name.so"
  "${@:3}" train "$name.so" --quiet --threads 3 --run-dir "$name" >"$name.txt"
  diff <(head -n 1 "$source") <(sed -n 's/^fingerprint/# &/p' "$name.txt")
  grep "\"code\": \"$code\"" "$name/manifest.json"
done
