"""Times doppio on a GPU, beside PyTorch and a copy. scripts/gpu_check runs it."""
