# For the GPU job. `--device cuda` would also run the cases that never use a GPU.
devices: [cuda]
