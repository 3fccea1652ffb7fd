# voltaic run --config examples/configs/mnist_basic.yaml
# The four MNIST files go in $VOLTAIC_DATA/mnist, or in the folder given as dataset.source.
program: ../mnist_mlp.vt
seed: 1
width: 256
dataset:
  batch: 64
train:
  epochs: 5
  lr: cosine(2e-3)
