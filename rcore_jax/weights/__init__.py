"""Other people's weight files, and how their tensors map to ours."""
