"""Long single-channel strips: annotated records to 8 s windows, their labels and their measures."""
