import jax
import pytest
import torch

pytest.register_assert_rewrite("harness", "twins")
jax.config.update("jax_enable_x64", True)
torch.set_num_threads(1)
