"""From label files and videos to uint8 batches. Everything here runs on the host."""
