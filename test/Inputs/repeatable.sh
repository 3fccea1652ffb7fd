# repeatable.sh ARGUMENT...: `voltaic run` prints and writes the same on 1, 2 and 5 threads, and when
# it is stopped after step 3 and resumed. The first run stays in the folder `one`.
set -e

run_in() {
  mkdir -p "$1"
  (cd "$1" && voltaic run "${@:2}" --run-dir run --quiet >printed.txt)
}

run_in one "$@" --threads 1
run_in two "$@" --threads 2
run_in five "$@" --threads 5
run_in resumed "$@" --threads 2 --stop-after 3
grep -q '"status": "paused"' resumed/run/manifest.json
run_in resumed "$@" --threads 1 --resume

grep -Eq '^fingerprint: [0-9a-f]{64}$' one/printed.txt
for other in two five resumed; do
  diff --recursive --exclude=manifest.json --exclude=checkpoints one "$other"
done
