"""What every other folder uses: errors, columns, datasets, atomic outputs and compiled kernels."""
