# Wrote stored/ and expected/, with the programs of release 0.1.0 (commit 10583d0) on the PATH.
# They stand for what users have, so they are never written again.
set -e
mkdir stored expected
for name in table normed text stopping corrected grids; do
  voltaic run $name.vt --quiet --run-dir stored/$name-finished > expected/$name.txt
  voltaic run $name.vt --quiet --run-dir stored/$name-paused --stop-after 4
done
mv predicted.csv expected/table.csv
voltaic run stopping.vt --quiet --set train.epochs=5 --run-dir stored/ran-out > expected/ran-out.txt

voltaic run table.vt --quiet --sweep seed=1,2 --run-dir stored/sweep --stop-after 4
voltaic run table.vt --quiet --sweep seed=1,2 --run-dir whole | grep fingerprint > expected/sweep.txt
rm -r whole

voltaic sparsify table.vt --weights stored/table-finished/weights.safetensors --pattern 2:4 \
  --only 'wide.*' -o stored/pruned.safetensors
voltaic run pruned.vt --quiet
mv predicted.csv expected/pruned.csv

for name in table normed; do
  voltaic compile $name.vt --cpu-target x86-64-v3 -o stored/$name.so
done

voltaic run corrected.vt --quiet --run-dir fifth --stop-after 5
(sed '/^train/,$d' corrected.vt; echo 'load net as "fifth/checkpoints/step-00000005.ckpt"'; echo 'print net.w') > show.vt
voltaic run show.vt --quiet > expected/corrected-step-5.txt
rm -r fifth show.vt

with-standin voltaic compile table.vt --cpu-target x86-64-v3 --cuda -o stored/table-on-gpu.so
rm stored/table-on-gpu.h
rm -f stored/*.h
