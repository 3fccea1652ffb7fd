# reproducible.sh SCRIPT STEP: it gives one result on 1, 2 and 5 threads, and when it is stopped
# after STEP and resumed. The runs stay in the folders one, two, five and resumed.
set -e
voltaic run "$1" --quiet --threads 1 --run-dir one > one.txt
voltaic run "$1" --quiet --threads 2 --run-dir two > two.txt
voltaic run "$1" --quiet --threads 5 --run-dir five > five.txt
voltaic run "$1" --quiet --run-dir resumed --stop-after "$2" | grep -q "paused after step $2 "
voltaic run "$1" --quiet --run-dir resumed --resume > resumed.txt
for other in two five resumed; do
  bash "$(dirname "$0")/same-run.sh" one $other
  cmp one.txt $other.txt
done
cat one.txt
